package belay

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

// pickUpGrace is how long a run may take to begin before its worker counts as
// missing. It applies to task queues whose workers do not report their presence.
const pickUpGrace = 10 * time.Second

// missingWorker describes the worker that an unfinished run needs, if no such
// worker is running. Otherwise it returns "".
func (c *connection) missingWorker(ctx context.Context, run store.Run, taskQueue string) (string, error) {
	presence, err := c.store.QueuePresence(ctx, taskQueue)
	switch neverReported := errors.Is(err, store.ErrNotFound); {
	case neverReported && !run.Begun && c.isPaused(ctx, run): // A worker has paused it.
		return "", nil
	case neverReported && (run.Begun || run.Status == harness.Completed || time.Since(run.CreatedAt) < pickUpGrace):
		return "", nil
	case err != nil && !neverReported:
		return "", err
	case presence.Missing():
		return "a worker on the task queue " + taskQueue, nil
	}
	presence, err = c.store.WorkspacePresence(ctx, taskQueue, run)
	if err == nil && presence.Missing() {
		return "a worker that holds the workspace root " + string(presence.Root), nil
	}
	return store.OrZero("", err)
}

func (c *connection) isPaused(ctx context.Context, run store.Run) bool {
	paused, err := c.store.PausedSteps(ctx, run.Key)
	return err == nil && len(paused) > 0
}
