package modelcall

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/ledger"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// A model call uses a fence of its own on top of the step's, because a superseded
// attempt must still pay for its tokens:
//
//  1. An attempt claims the call by raising its epoch and reserving budget, in one
//     transaction. If the attempt before it never ended, the new attempt writes off
//     that reservation by charging its estimated input and what it had streamed.
//  2. Only the attempt that holds both the epoch and the reservation may add text or a
//     reply.
//  3. If a superseded attempt turns up later with a better count, that count
//     replaces the estimate. It writes nothing else.

const (
	// storeOutageTimeout is how long an attempt tries to store a reply that it has paid
	// for, and storeRetryInterval is the pause between tries.
	storeOutageTimeout = 15 * time.Minute
	storeRetryInterval = 250 * time.Millisecond
)

var errAlreadyCharged = errors.New("the call was given up and paid for while this attempt was away")

var errStaleRequest = errors.New("the conversation has grown since the request was built")

// reserve claims the call and reserves its budget and its quotas. It lowers the
// request's limit on output to what they grant.
func (c *call) reserve(ctx context.Context) error {
	a := c.attempt
	c.inputTokens = c.env.Estimate(c.request)
	var (
		granted int
		refusal error
	)
	err := a.UpdateUnfenced(ctx, func(tx *store.RunTx) error {
		if err := c.claim(ctx, tx); err != nil {
			return err
		}
		// Until the claim, an older attempt could still write. It may have applied a steering
		// message, which the reply would follow without having seen it.
		if c.inConversation() && tx.Run.Length != c.length {
			return step.RetryLater(a, errStaleRequest, 0)
		}
		var err error
		if granted, refusal, err = c.reserveIn(ctx, tx); err != nil {
			return err
		}
		c.noteQuotaWait(refusal)
		c.state.Streaming = refusal == nil
		if c.state.Streaming {
			if err := tx.Emit(ctx, harness.ModelStarted, c.event); err != nil {
				return err
			}
		}
		return c.record.Put(ctx, tx.Tx, a.Run.Key, c.state)
	})
	quotaErr, overQuota := errors.AsType[*ledger.QuotaError](refusal)
	switch {
	case err != nil:
		return err
	case errors.Is(refusal, ledger.ErrBusy):
		return &wire.Wait{}
	case errors.Is(refusal, ledger.ErrExhausted):
		return step.Stop(harness.ReasonBudgetExhausted, "%v", refusal)
	case overQuota:
		return c.awaitQuota(quotaErr)
	case refusal != nil:
		return refusal
	}
	if waited := c.state.Quota.Waited; waited > 0 && a.PausedFor >= waited {
		a.PausedFor = max(a.PausedFor-waited, time.Nanosecond)
	}
	c.reserved, c.budgetLimited = true, granted < c.request.MaxOutputTokens
	c.request.MaxOutputTokens = granted
	return nil
}

// reserveIn returns the output tokens that it has reserved, or why it has reserved nothing. The
// budget is asked first, so that a run which can never go on does not wait for a quota.
func (c *call) reserveIn(ctx context.Context, tx *store.RunTx) (granted int, refusal, err error) {
	key, reservation := c.attempt.Reservation(), ledger.Reservation{
		Model: c.model.Name, InputTokens: c.inputTokens, OutputTokens: c.request.MaxOutputTokens, Price: c.model.price(),
		Finishing: c.purpose == model.ForFinishing || c.prompt.Finishing, Attempt: c.attempt.ID.Order(),
	}
	if reservation.OutputTokens, refusal = tx.Ledger.Reserve(key, reservation); refusal != nil {
		return 0, refusal, nil
	}
	tx.Ledger.Release(key)
	if refusal, err = c.fitQuotas(ctx, tx, &reservation); refusal != nil || err != nil {
		return 0, refusal, err
	}
	granted, refusal = tx.Ledger.Reserve(key, reservation)
	return granted, refusal, nil
}

// claim makes this attempt the only one that may write.
func (c *call) claim(ctx context.Context, tx *store.RunTx) error {
	stored, err := store.OrZero(c.record.Get(ctx, tx.Reader, tx.Run.Key))
	if err != nil {
		return err
	}
	if stored.Done {
		return step.ErrSuperseded
	}
	if err := c.attempt.CheckNewest(ctx, tx); err != nil {
		return err
	}
	c.state.Epoch = stored.Epoch + 1
	// This does not depend on stored.Streaming, because the lost attempt may have been
	// making another of the step's calls.
	if err := c.attempt.WriteOff(ctx, tx); err != nil {
		return err
	}
	if stored.Streaming {
		return c.emitRetry(ctx, tx, harness.ModelRetry{Error: interrupted})
	}
	return nil
}

// checkClaim returns an error if this attempt no longer holds the call.
func (c *call) checkClaim(ctx context.Context, tx *store.RunTx) error {
	stored, err := c.record.Get(ctx, tx.Reader, tx.Run.Key)
	reservation, reserved := tx.Ledger.Reservations[c.attempt.Reservation()]
	switch {
	case err != nil:
		return err
	case stored.Epoch != c.state.Epoch:
		return step.ErrSuperseded
	case !reserved:
		return errAlreadyCharged
	case !slices.Equal(reservation.Attempt, c.attempt.ID.Order()):
		return step.ErrSuperseded // A newer attempt is making another of the step's calls.
	}
	return nil
}

// writeWhileStreaming is the [step.Transactor] of the reply's live text. It also records
// how much has been streamed, which is what the attempt is charged if it is lost.
func (c *call) writeWhileStreaming(ctx context.Context, f func(*store.RunTx) error) error {
	return c.attempt.WriteConcurrently(ctx, func(tx *store.RunTx) error {
		if err := c.checkClaim(ctx, tx); err != nil {
			return err
		}
		tx.Ledger.RecordStreamed(c.attempt.Reservation(), c.meter.Read().Likely)
		if err := step.EndPause(ctx, c.attempt, tx); err != nil {
			return err
		}
		return f(tx)
	})
}

// end ends the attempt by running f in a transaction, and stores the call's state. f must
// charge the usage. If the attempt has been superseded, end only charges the usage.
//
// The tokens are spent by now, so end goes on trying while the store is away, and for
// one heartbeat timeout after the activity's context is done.
func (c *call) end(activityCtx context.Context, usage *model.Usage, f func(context.Context, *store.RunTx) error) error {
	ctx, cancel := step.WithGrace(activityCtx, c.env.Worker.HeartbeatTimeout)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, storeOutageTimeout)
	defer cancel()

	before := c.state
	for {
		lostClaim, err := c.tryToEnd(ctx, usage, f)
		switch {
		case err == nil:
			return lostClaim
		case errors.Is(err, step.ErrFinished), errors.Is(err, store.ErrNotFound):
			return err
		case !step.Sleep(ctx, storeRetryInterval):
			return err
		}
		c.state = before
	}
}

// tryToEnd is one try of [call.end]. lostClaim says why f was not run, if it was not.
func (c *call) tryToEnd(ctx context.Context, usage *model.Usage, f func(context.Context, *store.RunTx) error) (lostClaim, err error) {
	check := c.checkClaim
	if !c.reserved {
		check = c.claim // The call failed before it was claimed.
	}
	err = c.attempt.UpdateUnfenced(ctx, func(tx *store.RunTx) error {
		if err := check(ctx, tx); errors.Is(err, step.ErrSuperseded) || errors.Is(err, errAlreadyCharged) {
			lostClaim = err
			return c.replaceWriteOff(ctx, tx, usage)
		} else if err != nil {
			return err
		}
		c.state.Streaming = false
		c.countEstimate(tx)
		if err := f(ctx, tx); err != nil {
			return err
		}
		return c.record.Put(ctx, tx.Tx, tx.Run.Key, c.state)
	})
	return lostClaim, err
}

// releaseAndCharge gives back the reservation of an attempt that yields no reply, and
// charges its usage, if it had any. The attempt does not count as a model call.
func (c *call) releaseAndCharge(tx *store.RunTx, usage *model.Usage) {
	tx.Ledger.Release(c.attempt.Reservation())
	c.charge(tx, usage)
}

// replaceWriteOff charges what a superseded attempt has used, in place of the estimate
// at which a later attempt wrote it off.
func (c *call) replaceWriteOff(ctx context.Context, tx *store.RunTx, usage *model.Usage) error {
	if !c.reserved {
		return nil
	}
	refunded, err := c.attempt.UndoWriteOff(ctx, tx, c.model.Name, c.model.price())
	if refunded {
		c.countEstimate(tx)
		c.charge(tx, usage)
	}
	return err
}

func (c *call) countEstimate(tx *store.RunTx) {
	if c.estimated {
		tx.Ledger.UnknownUsageCalls++
	}
}

func (c *call) charge(tx *store.RunTx, usage *model.Usage) {
	if usage != nil {
		tx.Ledger.Charge(c.model.Name, *usage, c.model.price())
		tx.Run.Usage = tx.Run.Usage.Add(*usage)
	}
}
