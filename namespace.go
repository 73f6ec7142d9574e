package belay

import (
	"context"
	"time"

	"github.com/belay/belay/internal/localhost"
)

// adoptTimeout limits how long a starting worker spends checking its namespace.
const adoptTimeout = time.Minute

// usesOwnHost reports whether the store and Temporal are those of one local host.
// They belong together even if Temporal's database has been replaced, which gives
// its namespace a new ID.
func (c *connection) usesOwnHost() bool {
	return c.home != "" && (c.ownsTemporal || localhost.IsThisProcess(c.home))
}

// checkTemporal returns an error if a call to Temporal is known not to reach this
// store's workflows: the local host is not running, or the client uses another
// namespace than the store's.
func (c *connection) checkTemporal(ctx context.Context) error {
	if c.usesOwnHost() {
		return c.checkLocalHost()
	}
	return c.namespace.CheckClient(ctx)
}

// adoptNamespace records the worker's Temporal namespace in the store, or returns an
// error if the store already belongs to another.
func (c *connection) adoptNamespace(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	return c.namespace.Adopt(ctx, c.usesOwnHost())
}
