package maintenance

import (
	"context"

	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/store"
)

// ReportPresence records in the store that this worker serves its task queue and its workspace
// roots, and with which settings. The record lapses after one heartbeat timeout.
func ReportPresence(ctx context.Context, w *runenv.Worker) error {
	until := store.Now().Add(w.HeartbeatTimeout)
	// Each has its own transaction, so that workers whose roots are in another order cannot deadlock.
	for _, root := range append([]roots.Root{""}, w.Roots()...) {
		presence := store.WorkerPresence{TaskQueue: w.TaskQueue, Root: root, AliveUntil: until}
		if err := w.Store.Update(ctx, func(tx *store.Tx) error { return tx.PutPresence(ctx, presence) }); err != nil {
			return err
		}
	}
	self := w.Self
	self.AliveUntil = until
	return w.Store.Update(ctx, func(tx *store.Tx) error {
		if err := tx.PutWorker(ctx, self); err != nil {
			return err
		}
		return tx.PutWorkerSettings(ctx, w.TaskQueue, self.SettingsDigest, until)
	})
}

// KeepReportingPresence repeats [ReportPresence] until ctx is done, and then records that the worker has stopped.
func KeepReportingPresence(ctx context.Context, w *runenv.Worker) {
	for step.Sleep(ctx, renewalInterval(w)) {
		if err := ReportPresence(ctx, w); err != nil && ctx.Err() == nil {
			w.Logger.Warn("could not tell the store that this worker is up", zap.Error(err))
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	_ = w.Store.RetireWorker(ctx, w.Self.ID) // Otherwise its record lapses.
}
