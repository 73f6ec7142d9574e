package belay

import (
	"context"
	"time"

	"github.com/belay/belay/internal/localhost"
)

// adoptTimeout bounds a starting worker's check of its namespace.
const adoptTimeout = time.Minute

// usesOwnHost reports whether the store and Temporal are those of one local host.
// They belong together even if Temporal's database has been replaced, which gives
// its namespace a new ID.
func (c *connection) usesOwnHost() bool {
	return c.home != "" && (c.ownsTemporal || localhost.IsThisProcess(c.home))
}

// checkTemporal returns the reason, if one is known, why a call to Temporal would
// not reach the workflows of this store.
func (c *connection) checkTemporal(ctx context.Context) error {
	if c.usesOwnHost() {
		return c.reachable()
	}
	return c.namespace.CheckClient(ctx)
}

// adoptNamespace refuses a worker whose namespace is not the store's.
func (c *connection) adoptNamespace(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	return c.namespace.Adopt(ctx, c.usesOwnHost())
}
