package maintenance

import (
	"context"
	"time"

	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/internal/store"
)

// orphanLife is how long after the end of its run an orphaned call is still offered to the
// workers. No command runs for that long.
const orphanLife = 7 * 24 * time.Hour

// orphanAborter aborts the calls that this worker has left running, and whose runs another
// worker has ended.
type orphanAborter struct {
	worker *runenv.Worker
	// foreign holds the orphans that this worker has already found to be another's.
	foreign map[store.OrphanedCall]bool
}

func (o *orphanAborter) abortAll(ctx context.Context) error {
	orphans, err := o.worker.Store.OrphanedCalls(ctx)
	if err != nil {
		return err
	}
	foreign := map[store.OrphanedCall]bool{}
	for _, orphan := range orphans {
		foreign[orphan] = o.foreign[orphan]
		if foreign[orphan] {
			continue
		}
		if foreign[orphan], err = o.abort(ctx, orphan); err != nil {
			return err
		}
	}
	o.foreign = foreign
	return nil
}

func (o *orphanAborter) abort(ctx context.Context, orphan store.OrphanedCall) (foreign bool, err error) {
	w := o.worker
	run, err := w.Store.Run(ctx, orphan.Run)
	if err != nil {
		return false, err
	}
	if !run.Status.Finished() || time.Since(run.FinishedAt) < orphanLife {
		spec, err := store.SpecRecord.Get(ctx, w.Store.Reader, run.Key)
		if err != nil || spec.TaskQueue != w.TaskQueue {
			return true, err
		}
		defer w.Forget(run)
		if queue, err := finish.AbortCall(ctx, w, run, orphan.CallID, orphan.Note); err != nil || queue != "" {
			return true, err
		}
	}
	return false, w.Store.Update(ctx, func(tx *store.Tx) error { return tx.DeleteOrphanedCall(ctx, orphan) })
}
