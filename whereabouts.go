package belay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/internal/store"
)

const (
	// pickUpGrace is how long a run may take to begin before a worker counts as
	// missing, on a queue whose workers do not announce themselves.
	pickUpGrace         = 10 * time.Second
	maxFairnessKeyBytes = 64
)

// fairShare has Temporal share out a backlog evenly among tenants. A run's
// activities and children inherit it.
func fairShare(tenant string) temporal.Priority {
	if len(tenant) > maxFairnessKeyBytes {
		tenant = fmt.Sprintf("%x", sha256.Sum256([]byte(tenant)))
	}
	return temporal.Priority{FairnessKey: tenant}
}

// missingWorker names the worker that an open run cannot go on without, if it is away.
func (c *connection) missingWorker(ctx context.Context, run store.Run, taskQueue string) (string, error) {
	post, err := c.store.QueuePost(ctx, taskQueue)
	switch unannounced := errors.Is(err, store.ErrNotFound); {
	case unannounced && (run.Begun || time.Since(run.CreatedAt) < pickUpGrace):
		return "", nil
	case err != nil && !unannounced:
		return "", err
	case post.Missing():
		return "a worker on the task queue " + taskQueue, nil
	}
	if post, err = c.store.WorkspacePost(ctx, taskQueue, run); err == nil && post.Missing() {
		return "a worker that holds the workspace root " + string(post.Root), nil
	}
	return store.OrZero("", err)
}
