package activities

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

const abortTimeout = 15 * time.Second

// finish ends the run, and returns how it ended: as asked, unless it had already.
func (o *op) finish(ctx context.Context, in wire.Outcome) (wire.Outcome, error) {
	result := harness.Result{Status: in.Status, Reason: in.Reason}
	var err error
	if result.Text, err = o.text(ctx, in.Text); err == nil {
		result.Error, err = o.text(ctx, in.Error)
	}
	if end, ok := errors.AsType[*ending](err); ok {
		result = harness.Result{Status: end.status, Reason: end.reason, Error: end.message}
	} else if err != nil {
		return in, err
	}
	result, err = o.end(ctx, o.run, result)
	o.callNext(ctx)
	if result.Status != harness.Completed {
		o.callQuestion(ctx)
	}
	return wire.Outcome{Status: result.Status, Reason: result.Reason}, err
}

// end finishes a run in the store and frees what this worker holds for it.
func (a *Activities) end(ctx context.Context, run store.Run, asked harness.Result) (result harness.Result, err error) {
	if err := a.abort(ctx, run); err != nil {
		return result, err
	}
	a.bindings.drop(bindingOf(run))
	err = a.store.UpdateRun(ctx, run.Key, func(tx *store.RunTx) (err error) {
		result, err = a.finishRun(ctx, tx, asked)
		return err
	})
	return result, err
}

// abort ends whatever interrupted calls of the run and its children left running.
func (a *Activities) abort(ctx context.Context, run store.Run) error {
	children, err := a.store.OpenChildren(ctx, run.Key)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := a.abort(ctx, child); err != nil {
			return err
		}
		a.bindings.drop(bindingOf(child))
	}
	calls, err := a.store.OpenCalls(ctx, run.Key)
	if err != nil {
		return err
	}

	for _, call := range calls {
		effect, err := store.OrZero(a.store.Effect(ctx, effectKey(run, call.ID)))
		if err != nil {
			return err
		}
		if effect.State != store.Executing && effect.State != store.Unknown {
			continue
		}
		if err := a.abortCall(ctx, run, call, effect.Note); err != nil {
			return err
		}
	}
	return nil
}

func (d *dispatcher) abort(ctx context.Context, note string) error {
	ctx, cancel := context.WithTimeout(ctx, abortTimeout)
	defer cancel()
	if err := d.bind(ctx); err != nil {
		return err
	}
	if tool, _ := d.bound.Tool(d.call.Name); tool.Abort != nil {
		return tool.Abort(d.serving(ctx, note, nil))
	}
	return nil
}

func terminated() harness.Result {
	return harness.Result{Status: harness.Failed, Reason: harness.ReasonTerminated, Error: "the run's workflow was terminated or lost"}
}

// finishRun ends a run and its open children, leaving no call, request, input or
// reservation open. For a run that has ended, it only returns the result.
func (a *Activities) finishRun(ctx context.Context, tx *store.RunTx, result harness.Result) (harness.Result, error) {
	run := tx.Run
	if run.Status.Finished() {
		return store.ResultRecord.Get(ctx, tx.Reader, run.Key)
	}
	children, err := tx.OpenChildren(ctx, run.Key)
	if err != nil {
		return result, err
	}
	for _, child := range children {
		if err := tx.With(ctx, child.Key, func(child *store.RunTx) error {
			_, err := a.finishRun(ctx, child, harness.Result{Status: harness.Cancelled, Reason: harness.ReasonCancelled, Error: "its parent ended"})
			return err
		}); err != nil {
			return result, err
		}
	}

	calls, err := tx.OpenCalls(ctx, run.Key)
	if err != nil {
		return result, err
	}
	if err := abandon(ctx, tx, calls); err != nil {
		return result, err
	}
	if err := withdrawRequests(ctx, tx, "the run ended", func(store.Request) bool { return true }); err != nil {
		return result, err
	}
	if result.Unapplied, err = returnInputs(ctx, tx); err != nil {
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
	if err := reportGraph(ctx, tx, &result); err != nil {
		return result, err
	}
	if err := tx.DropTickets(ctx, ""); err != nil {
		return result, err
	}

	for _, key := range slices.Sorted(maps.Keys(tx.Ledger.Reservations)) {
		if strings.HasPrefix(key, reservationPrefix(run.Key)) {
			settle(tx, key, nil)
		}
	}
	if result.Usage, result.Budget = run.Usage, tx.Ledger.Snapshot(); run.Key.Depth() == 0 {
		result.Usage = tx.Ledger.Usage
	}
	run.Status, run.FinishedAt = result.Status, store.Now()
	if err := store.ResultRecord.Put(ctx, tx.Tx, run.Key, result); err != nil {
		return result, err
	}
	tx.OnCommit(func() { a.config.Telemetry.Finished(*run, result) })
	return result, tx.Emit(ctx, harness.RunFinished, result)
}

func returnInputs(ctx context.Context, tx *store.RunTx) (unapplied []harness.Input, err error) {
	inputs, err := tx.QueuedInputs(ctx, tx.Run.Key, "")
	if err != nil {
		return nil, err
	}
	for _, input := range inputs {
		input.Reason, input.Message = harness.RejectRunFinished, "the run ended before it reached this message"
		if err := dequeue(ctx, tx, harness.InputRejected, input); err != nil {
			return nil, err
		}
		unapplied = append(unapplied, input.Input)
	}
	return unapplied, nil
}
