package activities

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/journal"
	"github.com/belay/belay/internal/store"
)

// maxLiveBytes bounds the output that one call shows while it runs.
const maxLiveBytes = 256 << 10

const outputLost = "The call was interrupted. The user confirms that it took effect; its output was lost."

// serving returns the context in which a tool's functions run.
func (d *dispatcher) serving(ctx context.Context, note string, progress io.Writer) context.Context {
	return harness.WithCall(ctx, harness.Call{
		Key: effectKey(d.run, d.call.ID), Identity: d.run.Identity, RunID: d.run.Key.RunID(),
		Note: note, Retries: d.call.Retries, Progress: progress,
	})
}

// progress returns the call's live output.
func (d *dispatcher) progress(ctx context.Context) *stream {
	limit := maxLiveBytes
	if d.bound.FiltersOutput() {
		limit = -1 // It would bypass the filter.
	}
	return newStream(ctx, harness.ToolOutput, d.call.ID, limit, d.transact)
}

// observe runs a read-only tool. That needs no journal: it may run again, and
// the first result to be stored stands.
func (d *dispatcher) observe(ctx context.Context) error {
	if err := d.update(ctx, func(tx *store.RunTx) error { return d.begin(ctx, tx) }); err != nil {
		return err
	}
	live := d.progress(ctx)
	out, err := d.invoke(d.serving(ctx, d.intent.Note, live), d.tool.Run)
	live.close()
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		out = harness.Output{Failure: asFailure(err)}
	}
	out = d.filter(ctx, out)
	return d.update(ctx, func(tx *store.RunTx) error {
		if err := live.flush(ctx, tx); err != nil {
			return err
		}
		return d.record(ctx, tx, out, false)
	})
}

// perform runs an effect through the journal.
func (d *dispatcher) perform(activityCtx context.Context) error {
	ctx, cancel := d.outlast(activityCtx)
	defer cancel()
	live := d.progress(ctx)
	defer live.close()

	effect := journal.Effect[*store.RunTx, harness.Output]{
		Key: effectKey(d.run, d.call.ID), Owner: string(d.run.Key), Hash: callHash(d.run, d.call),
		Note: d.intent.Note, Repeatable: d.tool.Repeatable, Lease: d.config.HeartbeatTimeout, Transact: d.transact,
		Run: func(ctx context.Context, note string) (harness.Output, error) {
			out, err := d.invoke(d.serving(ctx, note, live), d.tool.Run)
			if err != nil && (ctx.Err() != nil || errors.Is(err, harness.ErrUncertain)) {
				return out, err
			} else if err != nil {
				out = harness.Output{Failure: asFailure(err)}
			}
			live.close()
			return d.filterFinished(ctx, out)
		},
		// The journal's transactions are not fenced, because an attempt that has been
		// superseded must still record what it did. Only taking the effect is.
		MayTake: d.mayTakeEffect,
		OnStart: func(ctx context.Context, tx *store.RunTx) error {
			if activityCtx.Err() != nil {
				return context.Cause(activityCtx)
			}
			return d.begin(ctx, tx)
		},
		OnConfirm: func(ctx context.Context, tx *store.RunTx, out harness.Output) error {
			if err := live.flush(ctx, tx); err != nil {
				return err
			}
			return d.record(ctx, tx, out, false)
		},
		OnUnknown: func(ctx context.Context, tx *store.RunTx, cause error) error {
			// A call that has been withdrawn is closed, and nothing would close its request.
			if err := d.reload(ctx, tx.Reader); err != nil || d.call.Result != nil {
				return err
			}
			request := d.effectRequest()
			request.Reason = cause.Error()
			if d.unattended() {
				return tx.Emit(ctx, harness.EffectUnknown, request)
			}
			return tx.OpenRequest(ctx, request)
		},
	}
	if d.tool.Reconcile != nil {
		effect.Reconcile = func(ctx context.Context, note string) (harness.Output, error) {
			out, err := d.invoke(d.serving(ctx, note, live), d.tool.Reconcile)
			if err != nil {
				return out, err
			}
			live.close()
			return d.filterFinished(ctx, out)
		}
	}

	switch err := effect.Perform(ctx); {
	case errors.Is(err, journal.ErrUnknown):
		return d.resolve(activityCtx)
	case errors.Is(err, harness.ErrNotApplied):
		return refuse(harness.FailNotStarted, "The call was tried several times, and did not go through.", "Try again later, or go on without it.")
	case err != nil:
		return err
	}
	return d.reload(context.WithoutCancel(ctx), d.store.Reader)
}

// mayTakeEffect refuses an attempt that has been superseded or withdrawn, and any
// attempt once a cancel is stored, even if Temporal has not delivered it yet.
func (d *dispatcher) mayTakeEffect(ctx context.Context, tx *store.RunTx) error {
	if err := d.lead(ctx, tx); err != nil {
		return err
	}
	cancelling, err := tx.Cancelling(ctx)
	if cancelling {
		return &ending{harness.Cancelled, harness.ReasonCancelled, "the run was cancelled"}
	}
	return err
}

// filterFinished filters the output of an effect that has happened. The middleware
// gets a grace period after ctx ends, so that stopping the worker does not lose the
// result. If that runs out too, the call counts as interrupted: the middleware has
// not failed, so the run must not.
func (d *dispatcher) filterFinished(ctx context.Context, out harness.Output) (harness.Output, error) {
	graceCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(handoverGrace/2, cancel) })
	defer stopWatching()

	out = d.filter(graceCtx, out)
	if graceCtx.Err() != nil && out.Failure != nil {
		return harness.Output{}, context.Cause(ctx)
	}
	return out, nil
}

// outlast returns a context for an effect. It ends if the run is cancelled or
// the worker stops, but not because Temporal has lost sight of this attempt: the
// next one waits for the effect to finish here, rather than find it unknown.
func (o *op) outlast(activityCtx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(activityCtx))
	stopWatchingRun := context.AfterFunc(activityCtx, func() {
		if temporal.IsCanceledError(context.Cause(activityCtx)) {
			cancel(context.Canceled)
		}
	})
	stopWatchingWorker := context.AfterFunc(o.closing, func() { cancel(harness.ErrHandover) })
	return ctx, func() {
		stopWatchingRun()
		stopWatchingWorker()
		cancel(nil)
	}
}

// invoke calls one of a tool's functions. After a panic, nobody knows how far it got.
func (d *dispatcher) invoke(ctx context.Context, f toolFunc) (out harness.Output, err error) {
	if f == nil {
		return out, errors.New("this worker has no such tool")
	}
	ctx, step := d.config.Telemetry.Tool(ctx, d.run, d.tool.Name, d.call.ID)
	if panicked := d.guard(func() error {
		_ = step.Do(func() error {
			if out, err = f(ctx, d.call.Arguments); err == nil && out.Failure != nil {
				return out.Failure
			}
			return err
		})
		return nil
	}); panicked != nil {
		return out, fmt.Errorf("%w: %s", harness.ErrUncertain, panicked.Error())
	}
	return out, err
}

func (d *dispatcher) effectRequest() harness.Request {
	id := "eff-" + d.call.ID
	if d.call.Retries > 0 {
		id += fmt.Sprint("-", d.call.Retries+1)
	}
	request := d.newRequest(id, harness.EffectRequest, d.call)
	request.Summary = subject(d.call.Arguments)
	return request
}

// resolve deals with an effect that is unknown: a person says what happened or,
// if nobody attends the run, the model is told that it may have.
func (d *dispatcher) resolve(ctx context.Context) error {
	var as harness.Resolution
	if !d.unattended() {
		decision, err := d.await(ctx, d.effectRequest())
		if err != nil {
			return err
		}
		as = decision.As
	}

	if err := d.update(ctx, func(tx *store.RunTx) error {
		if err := journal.Resolve(ctx, tx, effectKey(d.run, d.call.ID), as); err != nil {
			return err
		}
		var out harness.Output
		switch as {
		case harness.Retry:
			d.call.Retries++
			return tx.PutCall(ctx, d.call)
		case harness.Happened:
			out.Text = outputLost
		case harness.Skip:
			out.Failure = &harness.Failure{
				Kind: harness.FailSkipped, Message: "The call was interrupted, and the user chose to go on without it.",
				Recovery: "Do not repeat it unasked.",
			}
		default:
			out.Failure = possiblyApplied()
		}
		return d.record(ctx, tx, out, false)
	}); err != nil || as != harness.Retry {
		return err
	}
	return d.execute(ctx)
}

func (d *dispatcher) unattended() bool { return d.call.ByHost || !d.bound.spec.Approve.Attended() }

func possiblyApplied() *harness.Failure {
	return &harness.Failure{
		Kind: harness.FailUnknown, Message: "The call was interrupted, and may have been applied in whole or in part.",
		Recovery: "Check what happened before you repeat it.",
	}
}
