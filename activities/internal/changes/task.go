package changes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// task is one attempt at a [wire.FileTask]. Its methods return an error only if the store fails.
// Anything else that goes wrong becomes the task's result, so that it is not tried for ever.
type task struct {
	wire.FileTask
	files
	state store.FileTask
}

// Do is the activity that does a file task and stores its result. If other workers hold the
// run's workspace, it returns their task queue instead.
func Do(ctx context.Context, w *runenv.Worker, in wire.FileTask) (queue string, err error) {
	ctx, stop := w.Steps.Heartbeat(ctx)
	defer stop()
	run, err := w.Store.Run(ctx, in.Run)
	if errors.Is(err, store.ErrNotFound) {
		return "", temporal.NewNonRetryableApplicationError("the run has been removed", wire.NotFoundError, nil)
	} else if err != nil {
		return "", err
	}
	t := &task{FileTask: in, files: files{worker: w, run: run}}
	if t.state, err = store.OrZero(store.FileTaskRecord(in.ID).Get(ctx, w.Store.Reader, run.Key)); err != nil || t.state.Done {
		return "", err
	}
	if _, held := w.HeldRoot(run); !held && w.Confinement != nil {
		presence, err := w.Store.WorkspacePresence(ctx, w.TaskQueue, run)
		if !errors.Is(err, store.ErrNotFound) {
			return presence.Root.Queue(presence.TaskQueue), err
		}
	}
	if !w.HasFiles(run) {
		return "", t.refuse(ctx, "no worker has the workspace %s", run.Workspace)
	}
	if t.files, err = open(ctx, w, run); err != nil {
		return "", err
	}
	switch in.Action {
	case wire.Diff:
		return "", t.showDiff(ctx)
	case wire.Undo, wire.Redo:
		return "", t.revert(ctx)
	case wire.Merge:
		return "", t.merge(ctx)
	case wire.Discard:
		return "", t.discard(ctx)
	case wire.Push:
		return "", t.push(ctx)
	}
	return "", t.refuse(ctx, "this worker cannot %s: upgrade it", in.Action)
}

func (t *task) showDiff(ctx context.Context) (err error) {
	if t.spec.Repository != "" && t.run.Key.Depth() == 0 && t.To == 0 {
		return t.showPush(ctx)
	}
	if t.state.Changes, t.state.Patch, err = t.diff(ctx, cmp.Or(t.To, math.MaxInt64), t.Patch); err != nil {
		return t.fail(ctx, err)
	}
	return t.finish(ctx, nil)
}

// save stores the task's state. If also is not nil, it runs in the same transaction, unless
// another attempt has finished the task.
func (t *task) save(ctx context.Context, also func(*store.RunTx) error) error {
	record := store.FileTaskRecord(t.ID)
	return t.worker.Store.UpdateRun(ctx, t.run.Key, func(tx *store.RunTx) error {
		stored, err := store.OrZero(record.Get(ctx, tx.Reader, t.run.Key))
		if err != nil || stored.Done {
			return err
		}
		if also != nil {
			if err := also(tx); err != nil {
				return err
			}
		}
		return record.Put(ctx, tx.Tx, t.run.Key, t.state)
	})
}

func (t *task) finish(ctx context.Context, also func(*store.RunTx) error) error {
	t.state.Done, t.state.Plan = true, nil
	return t.save(ctx, also)
}

func (t *task) refuse(ctx context.Context, format string, args ...any) error {
	t.state.Refusal = fmt.Sprintf(format, args...)
	return t.finish(ctx, nil)
}

// fail ends the task with an error, unless the attempt was only interrupted.
func (t *task) fail(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	t.state.Failure = err.Error()
	return t.finish(ctx, nil)
}
