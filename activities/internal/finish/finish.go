// Package finish ends runs and cancelled steps, so that they leave nothing open: no
// process, child run, tool call, request, queued input or budget reservation.
package finish

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/changes"
	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// Finish is the activity that ends a run. It returns how the run ended, which is as
// the workflow asked unless the run had already finished.
func Finish(ctx context.Context, w *runenv.Worker, a *step.Attempt, asked wire.Outcome) (wire.Outcome, error) {
	result := harness.Result{Status: asked.Status, Reason: asked.Reason}
	var err error
	if result.Text, err = a.LoadText(ctx, asked.Text); err == nil {
		result.Error, err = a.LoadText(ctx, asked.Error)
	}
	if ending, ok := errors.AsType[*step.Ending](err); ok {
		result = harness.Result{Status: ending.Status, Reason: ending.Reason, Error: ending.Message}
	} else if err != nil {
		return asked, err
	}
	result, err = Run(ctx, w, a.Run, result)
	step.WakeNext(ctx, a)
	if result.Status != harness.Completed {
		step.WakeQuestion(ctx, a)
	}
	return wire.Outcome{Status: result.Status, Reason: result.Reason}, err
}

// Run stops whatever a run has left running, frees what this worker holds for it, and
// finishes it in the store.
func Run(ctx context.Context, w *runenv.Worker, run store.Run, asked harness.Result) (result harness.Result, err error) {
	if err := abortRun(ctx, w, run); err != nil {
		return result, err
	}
	if asked.Changes, err = changes.Finish(ctx, w, run); err != nil {
		return result, err
	}
	err = w.Store.UpdateRun(ctx, run.Key, func(tx *store.RunTx) (err error) {
		result, err = finishRun(ctx, w, tx, asked)
		return err
	})
	return result, err
}

// ChildResult returns the result of a child whose workflow has closed. A workflow that
// was terminated has not finished its run, so ChildResult then does that.
func ChildResult(ctx context.Context, w *runenv.Worker, tx *store.RunTx, key runid.Key) (result harness.Result, err error) {
	err = tx.With(ctx, key, func(child *store.RunTx) (err error) {
		result, err = finishRun(ctx, w, child, Terminated())
		return err
	})
	return result, err
}

// Complete ends a child run that has done its work without a workflow.
func Complete(ctx context.Context, w *runenv.Worker, tx *store.RunTx) error {
	_, err := finishRun(ctx, w, tx, harness.Result{Status: harness.Completed, Reason: harness.ReasonAnswered})
	return err
}

// Terminated is the result of a run whose workflow closed without finishing it.
func Terminated() harness.Result {
	return harness.Result{Status: harness.Failed, Reason: harness.ReasonTerminated, Error: "the run's workflow was terminated or lost"}
}

func cancelled(why string) harness.Result {
	return harness.Result{Status: harness.Cancelled, Reason: harness.ReasonCancelled, Error: why}
}

// finishRun ends a run and its open children in one transaction. For a run that has
// already finished, it only returns the stored result.
func finishRun(ctx context.Context, w *runenv.Worker, tx *store.RunTx, result harness.Result) (_ harness.Result, err error) {
	run := tx.Run
	if run.Status.Finished() {
		return store.ResultRecord.Get(ctx, tx.Reader, run.Key)
	}
	if err := closeOpenWork(ctx, w, tx); err != nil {
		return result, err
	}
	if result.Unapplied, err = rejectQueuedInputs(ctx, tx); err != nil {
		return result, err
	}
	if result.Status == harness.Completed {
		if result.Output, err = store.OrZero(store.OutputRecord.Get(ctx, tx.Reader, run.Key)); err != nil {
			return result, err
		}
		if string(result.Output) == "null" {
			result.Output = nil
		}
	}
	if result.Attempts, err = store.OrZero(store.AttemptsRecord.Get(ctx, tx.Reader, run.Key)); err != nil {
		return result, err
	}
	if err := graphstate.Report(ctx, tx, &result); err != nil {
		return result, err
	}

	result.Usage, result.Budget = run.Usage, tx.Ledger.Snapshot()
	if run.Key.Depth() == 0 {
		result.Usage = tx.Ledger.Usage // A root reports the usage of its children too.
	}
	run.Status, run.FinishedAt = result.Status, store.Now()
	if err := store.ResultRecord.Put(ctx, tx.Tx, run.Key, result); err != nil {
		return result, err
	}
	if changes := result.Changes; changes != nil && changes.Branch != "" && changes.Files > 0 {
		if err := tx.SetAwaitsReview(ctx, true); err != nil {
			return result, err
		}
	}
	tx.OnCommit(func() { w.Telemetry.Finished(*run, result) })
	if run.Key.Depth() == 0 {
		tx.OnCommit(func() { w.FinishEnvironment(run.Key) })
		if err := tx.ReleaseQuota(ctx); err != nil {
			return result, err
		}
	}
	return result, tx.Emit(ctx, harness.RunFinished, result)
}

// closeOpenWork closes a run's children, calls, requests, reservations, pauses and
// admission slots.
func closeOpenWork(ctx context.Context, w *runenv.Worker, tx *store.RunTx) error {
	key := tx.Run.Key
	children, err := tx.OpenChildren(ctx, key)
	if err != nil {
		return err
	}
	for _, child := range children {
		err := tx.With(ctx, child.Key, func(child *store.RunTx) error {
			_, err := finishRun(ctx, w, child, cancelled("its parent ended"))
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := orphanLeftRunning(ctx, w, tx); err != nil {
		return err
	}
	calls, err := tx.OpenCalls(ctx, key)
	if err != nil {
		return err
	}
	if err := transcript.Abandon(ctx, tx, calls); err != nil {
		return err
	}
	if err := withdrawRequests(ctx, tx, "the run ended", func(store.Request) bool { return true }); err != nil {
		return err
	}
	for _, reservation := range slices.Sorted(maps.Keys(tx.Ledger.Reservations)) {
		if strings.HasPrefix(reservation, step.ReservationPrefix(key)) {
			step.ChargeReservation(tx, reservation, nil)
		}
	}
	if err := tx.DropPause(ctx, ""); err != nil {
		return err
	}
	return tx.DropAdmissionSlots(ctx, "")
}

func rejectQueuedInputs(ctx context.Context, tx *store.RunTx) (unapplied []harness.Input, err error) {
	queued, err := tx.QueuedInputs(ctx, tx.Run.Key, "")
	if err != nil {
		return nil, err
	}
	for _, input := range queued {
		input.Reason, input.Message = harness.RejectRunFinished, "the run ended before it reached this message"
		if err := transcript.Dequeue(ctx, tx, harness.InputRejected, input); err != nil {
			return nil, err
		}
		unapplied = append(unapplied, input.Input)
	}
	return unapplied, nil
}
