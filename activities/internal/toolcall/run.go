package toolcall

import (
	"context"
	"errors"

	"github.com/belay/belay/activities/internal/changes"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
)

// maxLiveBytes bounds the output that one call shows while it runs.
const maxLiveBytes = 256 << 10

// start charges the call to the budget and emits its first event, unless an earlier
// attempt has.
func (c *call) start(ctx context.Context, tx *store.RunTx) error {
	if err := c.reload(ctx, tx.Reader); err != nil {
		return err
	}
	switch {
	case c.Result != nil:
		return step.ErrSuperseded
	case c.Started:
		return nil
	case !c.ByCompletionPolicy && !tx.Ledger.SpendToolCall():
		return refuse(harness.FailBudget, "The run has used all its tool calls.", "Answer with what you have.")
	}
	if err := step.EndPause(ctx, c.attempt, tx); err != nil {
		return err
	}
	c.Started, c.Approvers, c.NoSelfApproval = true, c.decision.Approvers.List(), c.decision.NoSelfApproval
	c.event.CallID, c.event.Name, c.event.Arguments, c.event.Summary = c.ID, c.Name, c.Arguments, c.intent.Summary
	if err := tx.Emit(ctx, harness.ToolStarted, c.event); err != nil {
		return err
	}
	return tx.PutCall(ctx, c.Call)
}

// runReadOnly runs a read-only tool. It needs no journal, because it may run again, and
// the first result to be stored stands.
func (c *call) runReadOnly(ctx context.Context) error {
	if err := c.attempt.Update(ctx, func(tx *store.RunTx) error { return c.start(ctx, tx) }); err != nil {
		return err
	}
	live := c.liveOutput(ctx)
	out, err := c.runTool(ctx, c.intent.Note, live)
	live.Close()
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if c.awaitsRemote(err) {
		return err
	} else if pause := c.pauseIfUnavailable(err); pause != nil {
		return pause
	} else if err != nil {
		out = harness.Output{Failure: asFailure(err)}
	}
	out = filterOutput(ctx, c.env, c.Call, out)
	return c.attempt.Update(ctx, func(tx *store.RunTx) error {
		if err := live.Flush(ctx, tx); err != nil {
			return err
		}
		return c.record(ctx, tx, out, false)
	})
}

// runEffect runs a tool through the effect journal; see package journal.
func (c *call) runEffect(activityCtx context.Context) error {
	a, w := c.attempt, c.env.Worker
	if err := c.openRecorder(activityCtx); err != nil {
		return err
	}
	// A call that was interrupted got its first checkpoint when it started.
	if c.checked {
		if err := c.recorder.Before(activityCtx); err != nil {
			return err
		}
	}
	ctx, cancel := w.Steps.EffectContext(activityCtx)
	defer cancel()
	live := c.liveOutput(ctx)
	defer live.Close()

	effect := journal.Effect[*store.RunTx, harness.Output]{
		Key: step.EffectKey(a.Run, c.ID), Owner: string(a.Run.Key), Hash: step.CallHash(a.Run, c.AsMade()),
		Note: c.intent.Note, Repeatable: c.tool.Repeatable, Lease: w.HeartbeatTimeout,
		// The journal's transactions are not fenced, because an attempt that has been
		// superseded must still record what it did. Only taking the effect is fenced.
		Transact: a.WriteConcurrently,
		MayTake:  func(ctx context.Context, tx *store.RunTx) error { return mayTakeEffect(ctx, a, tx) },
		OnStart: func(ctx context.Context, tx *store.RunTx) error {
			if activityCtx.Err() != nil {
				return context.Cause(activityCtx)
			}
			if !c.checked {
				return errUnchecked
			}
			if err := c.start(ctx, tx); err != nil {
				return err
			}
			return c.recorder.Start(ctx, tx, c.Call, c.intent.Paths)
		},
		Run: func(ctx context.Context, note string) (harness.Output, error) {
			out, err := c.runTool(ctx, note, live)
			if _, timedOut := errors.AsType[timeoutError](err); timedOut {
				if out, err = c.reconcileAfterTimeout(ctx, err, note, live); err != nil {
					return out, err
				}
			}
			if err != nil && (ctx.Err() != nil || errors.Is(err, harness.ErrUncertain) || c.awaitsRemote(err)) {
				return out, err
			} else if pause := c.pauseIfUnavailable(err); pause != nil {
				return out, errors.Join(pause, harness.ErrNotApplied)
			} else if err != nil {
				out = harness.Output{Failure: asFailure(err)}
			}
			live.Close()
			return c.afterEffect(ctx, out)
		},
		OnConfirm: func(ctx context.Context, tx *store.RunTx, out harness.Output) error {
			if err := live.Flush(ctx, tx); err != nil {
				return err
			}
			return c.confirm(ctx, tx, out)
		},
		OnUnknown: c.reportUnknown,
	}
	if c.tool.Remote != nil {
		effect.Repeatable = true // Running it again only looks for the workflow's result; see remote.go.
	} else if c.tool.Reconcile != nil {
		effect.Reconcile = func(ctx context.Context, note string) (harness.Output, error) {
			out, err := c.invoke(ctx, c.tool.Reconcile, note, live)
			if errors.Is(err, harness.ErrHandover) && ctx.Err() == nil {
				return out, c.awaitHolder(ctx)
			} else if err != nil {
				return out, err
			}
			live.Close()
			return c.afterEffect(ctx, out)
		}
	}

	switch err := effect.Perform(ctx); {
	case errors.Is(err, journal.ErrUnknown):
		// What changes while a person looks into the call is not the call's doing.
		c.recorder.After(activityCtx)
		if err := a.Update(activityCtx, func(tx *store.RunTx) error { return c.recorder.End(activityCtx, tx, c.Call) }); err != nil {
			return err
		}
		return c.resolveUnknown(activityCtx)
	case errors.Is(err, errHeldElsewhere):
		return step.RetryLater(a, err, offerInterval)
	case errors.Is(err, harness.ErrNotApplied) && !step.IsPause(err):
		return refuse(harness.FailNotStarted, "The call was tried several times, and did not go through.", "Try again later, or go on without it.")
	case err != nil:
		return err
	}
	return c.reload(context.WithoutCancel(ctx), a.Store.Reader)
}

func (c *call) openRecorder(ctx context.Context) (err error) {
	// A remote tool works elsewhere and may take days, so what changes meanwhile is not its doing.
	if c.recorder == nil && c.tool.Remote == nil {
		c.recorder, err = changes.NewRecorder(ctx, c.env, c.attempt.Run)
	}
	return err
}

// afterEffect takes the second checkpoint of an effect that has happened, and filters its output.
func (c *call) afterEffect(ctx context.Context, out harness.Output) (harness.Output, error) {
	// Stopping the worker must lose neither the result nor, if it can be helped, the checkpoint.
	graceCtx, cancel := step.WithGrace(ctx, filterGrace)
	defer cancel()
	c.recorder.After(graceCtx)
	filtered, err := filterEffectOutput(ctx, c.env, c.Call, out)
	filtered.LeftRunning = out.LeftRunning
	return filtered, err
}

// confirm stores all that there is to know about an effect that has happened.
func (c *call) confirm(ctx context.Context, tx *store.RunTx, out harness.Output) error {
	if err := c.record(ctx, tx, out, false); err != nil {
		return err
	}
	if out.LeftRunning {
		running, err := store.OrZero(store.LeftRunningRecord.Get(ctx, tx.Reader, tx.Run.Key))
		if err != nil {
			return err
		}
		if err := store.LeftRunningRecord.Put(ctx, tx.Tx, tx.Run.Key, append(running, c.ID)); err != nil {
			return err
		}
	}
	return c.recorder.End(ctx, tx, c.Call)
}

// pauseIfUnavailable returns the error that pauses the run if a tool's service is away. It
// returns nil for any other result, and if the run may pause no longer.
func (c *call) pauseIfUnavailable(err error) error {
	if !errors.Is(err, harness.ErrUnavailable) || !step.CanPause(c.attempt, c.env.Spec) {
		return nil
	}
	ending := step.Fail(harness.ReasonHostError, "the tool %s cannot run: %s", c.Name, asFailure(err).Message)
	return step.Pause(c.attempt, c.env.Spec, harness.PauseToolUnavailable, ending, 0)
}

// mayTakeEffect refuses an attempt that has been superseded or withdrawn. It refuses any
// attempt once a cancel is stored, even if Temporal has not delivered the cancel yet.
func mayTakeEffect(ctx context.Context, a *step.Attempt, tx *store.RunTx) error {
	if err := a.CheckNewest(ctx, tx); err != nil {
		return err
	}
	cancelling, err := tx.Cancelling(ctx)
	if cancelling {
		return step.Cancelled()
	}
	return err
}

// liveOutput returns the stream that shows the call's output while it runs.
func (c *call) liveOutput(ctx context.Context) *step.Stream {
	limit := maxLiveBytes
	if c.env.FiltersOutput() {
		limit = -1 // Live output would bypass the filter, so there is none.
	}
	return step.NewStream(ctx, harness.ToolOutput, c.ID, limit, c.attempt.WriteConcurrently)
}
