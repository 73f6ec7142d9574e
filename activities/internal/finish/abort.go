package finish

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

const abortTimeout = 15 * time.Second

// abortRun stops whatever the interrupted calls of a run and its children have left
// running, and closes their abilities on this worker.
func abortRun(ctx context.Context, w *runenv.Worker, run store.Run) error {
	children, err := w.Store.OpenChildren(ctx, run.Key)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := abortRun(ctx, w, child); err != nil {
			return err
		}
	}
	calls, err := w.Store.OpenCalls(ctx, run.Key)
	if err != nil {
		return err
	}
	for _, call := range calls {
		if err := abortIfInterrupted(ctx, w, run, call.ID); err != nil {
			return err
		}
	}
	w.Forget(run)
	return nil
}

// abortIfInterrupted aborts a call whose effect has started and was never confirmed.
func abortIfInterrupted(ctx context.Context, w *runenv.Worker, run store.Run, callID string) error {
	effect, err := store.OrZero(w.Store.Effect(ctx, step.EffectKey(run, callID)))
	if err != nil || effect.State != store.Executing && effect.State != store.Unknown {
		return err
	}
	queue, err := AbortCall(ctx, w, run, callID, effect.Note)
	if err != nil || queue == "" {
		return err
	}
	// A run must be able to end while the worker that can abort its call is away.
	orphan := store.OrphanedCall{Run: run.Key, CallID: callID, Queue: queue, Note: effect.Note}
	return w.Store.Update(ctx, func(tx *store.Tx) error { return tx.PutOrphanedCall(ctx, orphan) })
}

// AbortCall has a tool stop whatever an interrupted call left running. If only another
// worker can do that, AbortCall returns a task queue that the other worker polls.
func AbortCall(ctx context.Context, w *runenv.Worker, run store.Run, callID, note string) (elsewhere string, err error) {
	spec, err := store.SpecRecord.Get(ctx, w.Store.Reader, run.Key)
	if err != nil {
		return "", err
	}
	// The reaper also ends the runs of other task queues.
	ownQueue := spec.TaskQueue == w.TaskQueue
	if _, held := w.HeldRoot(run); !held || !ownQueue {
		presence, err := w.Store.WorkspacePresence(ctx, spec.TaskQueue, run)
		switch {
		case err == nil:
			return presence.Root.Queue(presence.TaskQueue), nil
		case !errors.Is(err, store.ErrNotFound):
			return "", err
		case !ownQueue && w.Confinement != nil:
			return "", nil // Binding the run could start programs that this operator never configured.
		}
	}
	call, err := w.Store.Call(ctx, run.Key, callID)
	if err != nil {
		return "", err
	}

	a := w.Steps.NewAttempt(run, "", step.AttemptID{})
	defer a.Close()
	err = step.Guard(a, func() error { return callAbort(ctx, w, a, call, note) })
	if errors.Is(err, harness.ErrHandover) {
		return spec.TaskQueue, nil
	} else if err != nil {
		// The run must end even so.
		w.Logger.Warn("an interrupted call could not be ended", zap.String("run", string(run.Key)), zap.String("call", callID))
	}
	return "", nil
}

func callAbort(ctx context.Context, w *runenv.Worker, a *step.Attempt, call store.Call, note string) error {
	ctx, cancel := context.WithTimeout(ctx, abortTimeout)
	defer cancel()
	env, err := w.Bind(ctx, a)
	if err != nil {
		return err
	}
	if tool, _ := env.Tool(call.Name); tool.Abort != nil {
		return tool.Abort(runenv.ToolContext(ctx, a.Run, call, note, nil))
	}
	return nil
}
