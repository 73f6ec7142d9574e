package maintenance

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

const (
	pruneInterval         = time.Hour
	firstSweepDelay       = time.Minute
	scheduleRetryInterval = 10 * time.Second
)

// SchedulePruning creates the Temporal Schedule that removes old runs, if the worker has a
// retention and its task queue has no such Schedule yet. It tries until it succeeds or ctx is done.
func SchedulePruning(ctx context.Context, w *runenv.Worker, c client.Client) {
	if w.Retention == 0 {
		return
	}
	id := wire.PruneSchedule(w.TaskQueue)
	options := client.ScheduleOptions{
		ID: id, TriggerImmediately: true,
		Spec:   client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: pruneInterval}}},
		Action: &client.ScheduleWorkflowAction{ID: id, Workflow: wire.PruneWorkflow, TaskQueue: w.TaskQueue, StaticSummary: "Belay: remove old runs"},
		// A local host that has been down prunes once when it starts again.
		CatchupWindow: pruneInterval,
	}
	for ctx.Err() == nil {
		_, err := c.ScheduleClient().Create(ctx, options)
		if err == nil || errors.Is(err, temporal.ErrScheduleAlreadyRunning) || ctx.Err() != nil {
			return
		}
		w.Logger.Warn("could not schedule the removal of old runs", zap.Error(err))
		step.Sleep(ctx, scheduleRetryInterval)
	}
}

// Prune is the activity that removes the runs that finished longer ago than the worker's
// retention. It does nothing on a worker with no retention, so a Schedule that is left over from
// an earlier setting is harmless.
func Prune(ctx context.Context, w *runenv.Worker) (store.Pruned, error) {
	if w.Retention == 0 {
		return store.Pruned{}, nil
	}
	ctx, stop := w.Steps.Heartbeat(ctx)
	defer stop()
	pruned, err := w.Store.Prune(ctx, store.Pruning{Before: store.Now().Add(-w.Retention), Worktrees: runenv.WorktreeNames(w.StateDir)})
	if pruned != (store.Pruned{Kept: pruned.Kept}) {
		w.Logger.Info("removed old runs", zap.Any("removed", pruned))
	}
	if err != nil {
		return pruned, err
	}
	return pruned, w.SweepFiles(ctx)
}

// KeepSweepingFiles removes the checkpoints and clones of runs that others have removed, until ctx is done.
func KeepSweepingFiles(ctx context.Context, w *runenv.Worker) {
	for pause := firstSweepDelay; step.Sleep(ctx, pause); pause = pruneInterval {
		if err := w.SweepFiles(ctx); err != nil && ctx.Err() == nil {
			w.Logger.Warn("could not remove old checkpoints and clones", zap.Error(err))
		}
	}
}
