package finish

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/internal/store"
)

const abortTimeout = 15 * time.Second

// abortRun stops whatever the calls of a run and its children have left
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
	if err := abortLeftRunning(ctx, w, run); err != nil {
		return err
	}
	w.Forget(run)
	return nil
}

// abortLeftRunning aborts the calls that have ended and left something running.
func abortLeftRunning(ctx context.Context, w *runenv.Worker, run store.Run) error {
	aborted, err := store.OrZero(store.LeftRunningRecord.Get(ctx, w.Store.Reader, run.Key))
	if err != nil || len(aborted) == 0 {
		return err
	}
	for _, callID := range aborted {
		effect, err := w.Store.Effect(ctx, step.EffectKey(run, callID))
		if err == nil {
			err = abortOrOrphan(ctx, w, run, callID, effect.Note)
		}
		if err != nil {
			return err
		}
	}
	return w.Store.UpdateRun(ctx, run.Key, func(tx *store.RunTx) error {
		running, err := store.LeftRunningRecord.Get(ctx, tx.Reader, run.Key)
		if err != nil {
			return err
		}
		running = slices.DeleteFunc(running, func(callID string) bool { return slices.Contains(aborted, callID) })
		return store.LeftRunningRecord.Put(ctx, tx.Tx, run.Key, running)
	})
}

// orphanLeftRunning leaves to the workers' background work whatever a run that is being finished
// still has running. That happens if its workflow was terminated.
func orphanLeftRunning(ctx context.Context, w *runenv.Worker, tx *store.RunTx) error {
	running, err := store.OrZero(store.LeftRunningRecord.Get(ctx, tx.Reader, tx.Run.Key))
	for _, callID := range running {
		effect, err := tx.Effect(ctx, step.EffectKey(*tx.Run, callID))
		if err == nil {
			err = tx.PutOrphanedCall(ctx, store.OrphanedCall{Run: tx.Run.Key, CallID: callID, Queue: w.TaskQueue, Note: effect.Note})
		}
		if err != nil {
			return err
		}
	}
	return err
}

// abortIfInterrupted aborts a call whose effect has started and was never confirmed.
func abortIfInterrupted(ctx context.Context, w *runenv.Worker, run store.Run, callID string) error {
	effect, err := store.OrZero(w.Store.Effect(ctx, step.EffectKey(run, callID)))
	if err != nil || effect.State != store.Executing && effect.State != store.Unknown {
		return err
	}
	return abortOrOrphan(ctx, w, run, callID, effect.Note)
}

func abortOrOrphan(ctx context.Context, w *runenv.Worker, run store.Run, callID, note string) error {
	queue, err := AbortCall(ctx, w, run, callID, note)
	if err != nil || queue == "" {
		return err
	}
	// A run must be able to end while the worker that can abort its call is away.
	orphan := store.OrphanedCall{Run: run.Key, CallID: callID, Queue: queue, Note: note}
	return w.Store.Update(ctx, func(tx *store.Tx) error { return tx.PutOrphanedCall(ctx, orphan) })
}

// AbortCall has a tool stop whatever an interrupted call left running. If this worker
// cannot do that, AbortCall returns a task queue whose workers may be able to.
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
	if err == nil {
		return "", nil
	}
	if !errors.Is(err, harness.ErrHandover) {
		w.Logger.Warn("an interrupted call could not be ended", zap.String("run", string(run.Key)), zap.String("call", callID))
	}
	// The run must end even so. Another worker, or this one after a restart, may do better.
	return spec.TaskQueue, nil
}

func callAbort(ctx context.Context, w *runenv.Worker, a *step.Attempt, call store.Call, note string) error {
	tool, err := boundTool(ctx, w, a, call.Name)
	ctx, cancel := context.WithTimeout(ctx, abortTimeout)
	defer cancel()
	if err != nil {
		tool, err = w.BindTool(ctx, a, call.Name)
	}
	if err != nil || tool.Abort == nil {
		return err
	}
	return tool.Abort(runenv.ToolContext(ctx, a.Run, call, note, nil))
}

// boundTool returns a tool from the run's own binding, or the zero tool if it has none of that name.
func boundTool(ctx context.Context, w *runenv.Worker, a *step.Attempt, name string) (binding.Tool, error) {
	ctx, cancel := context.WithTimeout(ctx, abortTimeout)
	defer cancel()
	env, err := w.Bind(ctx, a)
	if err != nil {
		return binding.Tool{}, err
	}
	tool, _ := env.Tool(name)
	return tool, nil
}
