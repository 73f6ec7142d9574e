package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// How often a model may fail in one call. Crashes do not count.
const (
	triesBeforeFallback = 3
	triesIfNeverReached = 2
	triesAtLast         = 12 // about five minutes

	firstDelay    = 500 * time.Millisecond
	maxDelay      = time.Minute
	maxRetryAfter = time.Hour
)

// failed decides what follows a provider's error, and records it.
func (a *attempt) failed(ctx context.Context, cause error, usage *model.Usage) (modelState, error) {
	if temporal.IsCanceledError(context.Cause(ctx)) && a.started {
		// No attempt follows, though the run may go on if only this work was cancelled.
		return a.state, errors.Join(cause, a.conclude(ctx, usage, func(_ context.Context, tx *store.RunTx) error {
			settle(tx, a.reservation(), usage)
			return nil
		}))
	}
	if ctx.Err() != nil && usage == nil {
		// The next attempt writes the reservation off, or the run's end settles it.
		return a.state, cause
	}
	if ctx.Err() != nil {
		return a.state, errors.Join(cause, a.conclude(ctx, usage, func(ctx context.Context, tx *store.RunTx) error {
			tx.Ledger.Release(a.reservation())
			a.charge(tx, usage)
			return a.announceInterruption(ctx, tx)
		}))
	}
	failure, ok := errors.AsType[*model.Error](cause)
	if !ok {
		failure = &model.Error{Kind: model.Permanent, Message: cause.Error()}
	}
	if failure.Kind == model.Mistake && a.purpose == model.ForAgent && a.started {
		return a.state, a.corrected(ctx, failure, usage)
	}

	var next error
	err := a.conclude(ctx, usage, func(ctx context.Context, tx *store.RunTx) error {
		tx.Ledger.Release(a.reservation())
		a.charge(tx, usage)
		next = a.after(tx, failure)
		_, final := errors.AsType[*ending](next)
		return tx.Emit(ctx, harness.ModelRetrying, harness.ModelRetry{ModelCall: a.call, Error: failure.Message, Kind: failure.Kind, Final: final})
	})
	if err != nil {
		return a.state, err
	}
	return a.state, next
}

func (a *attempt) announceInterruption(ctx context.Context, tx *store.RunTx) error {
	return tx.Emit(ctx, harness.ModelRetrying, harness.ModelRetry{ModelCall: a.call, Error: "the worker was interrupted"})
}

// after returns the error that brings about the next step: a retry, a retry after
// compaction, the next model, or the end.
func (a *attempt) after(tx *store.RunTx, failure *model.Error) error {
	switch failure.Kind {
	case model.Transient, model.Unreachable, model.Mistake:
	case model.Overflow:
		if a.state.Overflowed || a.commit == nil {
			return fail(harness.ReasonContextOverflow, "%s", failure.Message)
		}
		a.state.Overflowed = true
		tx.Run.TokenCap, tx.Run.TokenCapModel = a.inputTokens*3/4, a.target.Name
		return &wire.Wait{}
	default:
		if !failure.Rejected || a.conversation == nil {
			return fail(harness.ReasonModelError, "%s", failure.Message)
		}
		a.state.Rejections++
		a.state.Rejection = cmp.Or(a.state.Rejection, failure.Message)
		if a.state.Rejections > len(a.conversation.suspects) {
			return fail(harness.ReasonModelError, "%s", a.state.Rejection)
		}
		return &wire.Wait{}
	}

	tries := triesAtLast
	if failure.Kind == model.Unreachable && tx.Ledger.ModelCalls == 0 {
		tries = triesIfNeverReached
	} else if !a.last {
		tries = triesBeforeFallback
	}
	a.state.Failures++
	switch {
	case a.state.Failures < tries && failure.RetryAfter > 0:
		return a.retryLater(failure, min(failure.RetryAfter, maxRetryAfter))
	case a.state.Failures < tries:
		delay := min(firstDelay<<(a.state.Failures-1), maxDelay)
		return a.retryLater(failure, delay-rand.N(delay/4))
	case !a.last:
		a.state = modelState{Epoch: a.state.Epoch, Candidate: a.state.Candidate + 1}
		return &wire.Wait{}
	}
	return fail(harness.ReasonModelUnavailable, "%s", failure.Message)
}

// retryLater has Temporal try the activity again; with no delay, by its own backoff.
func (o *op) retryLater(cause error, delay time.Duration) error {
	message := o.preview(clip.Line(cause.Error(), wire.MaxPreviewBytes))
	return temporal.NewApplicationErrorWithOptions(message, wire.RetryError, temporal.ApplicationErrorOptions{
		NextRetryDelay: delay, Category: temporal.ApplicationErrorCategoryBenign,
	})
}

// corrected counts a call whose output the provider could not read, and tells
// the model.
func (a *attempt) corrected(ctx context.Context, failure *model.Error, usage *model.Usage) error {
	return a.conclude(ctx, usage, func(ctx context.Context, tx *store.RunTx) (err error) {
		settle(tx, a.reservation(), usage)
		if err := tx.Emit(ctx, harness.ModelRetrying, harness.ModelRetry{ModelCall: a.call, Error: failure.Message, Kind: failure.Kind}); err != nil {
			return err
		}
		a.state.Done = true
		a.state.Result, err = a.correct(ctx, tx, fmt.Sprintf("it could not be read (%s)", clip.Line(failure.Message, 500)))
		return err
	})
}

// maxMistakes is how many unusable replies in a row the model is told about.
const maxMistakes = 3

// correct tells the model what was wrong with its reply, or gives up on it.
func (o *op) correct(ctx context.Context, tx *store.RunTx, fault string) (reply wire.Reply, err error) {
	if tx.Run.Mistakes++; tx.Run.Mistakes > maxMistakes {
		reply.Ending, err = o.outcome(ctx, tx, fail(harness.ReasonModelError,
			"the model gave %d unusable replies in a row; the last because %s", tx.Run.Mistakes, fault))
		return reply, err
	}
	_, err = say(ctx, tx, model.NewMessage(model.User,
		"Your last reply was dropped because "+fault+". Answer in text, or call a tool with valid JSON arguments."))
	return wire.Reply{Again: true}, err
}
