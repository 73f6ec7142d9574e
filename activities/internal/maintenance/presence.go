package maintenance

import (
	"context"

	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/store"
)

// ReportPresence records in the store that this worker serves its task queue and its workspace
// roots. The record lapses after one heartbeat timeout.
func ReportPresence(ctx context.Context, w *runenv.Worker) error {
	until := store.Now().Add(w.HeartbeatTimeout)
	// Each has its own transaction, so that workers whose roots are in another order cannot deadlock.
	for _, root := range append([]roots.Root{""}, w.Roots()...) {
		presence := store.WorkerPresence{TaskQueue: w.TaskQueue, Root: root, AliveUntil: until}
		if err := w.Store.Update(ctx, func(tx *store.Tx) error { return tx.PutPresence(ctx, presence) }); err != nil {
			return err
		}
	}
	return nil
}

// KeepReportingPresence repeats [ReportPresence] until ctx is done.
func KeepReportingPresence(ctx context.Context, w *runenv.Worker) {
	for step.Sleep(ctx, w.HeartbeatTimeout/3) {
		if err := ReportPresence(ctx, w); err != nil && ctx.Err() == nil {
			w.Logger.Warn("could not tell the store that this worker is up", zap.Error(err))
		}
	}
}

// abortOrphanedCalls aborts the calls in this worker's workspaces whose runs another worker has ended.
func abortOrphanedCalls(ctx context.Context, w *runenv.Worker) error {
	for _, queue := range w.WorkspaceQueues() {
		orphans, err := w.Store.OrphanedCalls(ctx, queue)
		if err != nil {
			return err
		}
		for _, orphan := range orphans {
			if err := abortOrphan(ctx, w, orphan); err != nil {
				return err
			}
		}
	}
	return nil
}

func abortOrphan(ctx context.Context, w *runenv.Worker, orphan store.OrphanedCall) error {
	run, err := w.Store.Run(ctx, orphan.Run)
	if err != nil {
		return err
	}
	defer w.Forget(run)
	if err := finish.AbortCall(ctx, w, run, orphan.CallID, orphan.Note); err != nil {
		return err
	}
	return w.Store.Update(ctx, func(tx *store.Tx) error { return tx.DeleteOrphanedCall(ctx, orphan) })
}
