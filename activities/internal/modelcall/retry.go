package modelcall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/window"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// How often one model may fail in one call, before the call goes on to the next model,
// pauses or fails. Attempts that are lost in a crash do not count.
const (
	usualTries = 3
	// triesIfNeverReached is low because the cause is more likely a wrong address than an outage.
	triesIfNeverReached = 2
	// triesBeforeFailing take about five minutes. They apply to the last model of a run that
	// may not pause.
	triesBeforeFailing = 12
)

const (
	firstDelay = 500 * time.Millisecond
	maxDelay   = time.Minute
	// A provider that asks for a longer delay than maxQuietDelay is not tried again before
	// the fallbacks, or a pause that tells the user.
	maxQuietDelay = 10 * time.Second
	maxRetryAfter = time.Hour
)

// A reply that is cut off while thinking is tried again with outputGrowth times the
// room, up to the model's limit or, if that is unknown, assumedOutputLimit.
const (
	outputGrowth       = 4
	assumedOutputLimit = 65_536
)

const interrupted = "the worker was interrupted"

// handleProviderError records a failed attempt, and returns the error that decides what
// the workflow does next. It returns nil if the model has been asked to try again.
func (c *call) handleProviderError(ctx context.Context, cause error, usage *model.Usage) error {
	if ctx.Err() != nil {
		return errors.Join(cause, c.handleInterruption(ctx, usage))
	}
	failure, ok := errors.AsType[*model.Error](cause)
	if !ok {
		failure = &model.Error{Kind: model.Permanent, Message: cause.Error()}
	}
	if failure.Cause == model.BadKey && c.keyLost() {
		failure = new(*failure)
		failure.Message = "the local host has restarted, and no longer has this run's key: " + failure.Message
	}
	event := harness.ModelRetry{Error: failure.Message, Kind: failure.Kind}

	if failure.Kind == model.Mistake && c.purpose == model.ForAgent && c.reserved {
		// The model did answer, so this counts as a call.
		return c.end(ctx, usage, func(ctx context.Context, tx *store.RunTx) (err error) {
			step.ChargeReservation(tx, c.attempt.Reservation(), usage)
			if err := c.emitRetry(ctx, tx, event); err != nil {
				return err
			}
			c.state.Done = true
			c.state.Result, err = askModelToRetry(ctx, c.attempt, tx, fmt.Sprintf("it could not be read (%s)", clip.Line(failure.Message, 500)))
			return err
		})
	}

	var next error
	err := c.end(ctx, usage, func(ctx context.Context, tx *store.RunTx) (err error) {
		if failure.Cause == model.BadModel {
			if c.workersDiffer, err = c.env.Worker.WorkersDiffer(ctx, tx.Reader); err != nil {
				return err
			}
		}
		next = c.nextAfterFailure(tx, failure)
		c.releaseAndCharge(tx, usage)
		_, event.Final = errors.AsType[*step.Ending](next)
		return c.emitRetry(ctx, tx, event)
	})
	return cmp.Or(err, next)
}

// handleInterruption pays for an attempt whose context ended.
func (c *call) handleInterruption(ctx context.Context, usage *model.Usage) error {
	switch {
	case temporal.IsCanceledError(context.Cause(ctx)) && c.reserved:
		// The step was cancelled, so no later attempt will end the reservation.
		return c.end(ctx, usage, func(_ context.Context, tx *store.RunTx) error {
			step.ChargeReservation(tx, c.attempt.Reservation(), usage)
			return nil
		})
	case usage == nil:
		return nil // The next attempt writes the reservation off, or the run's end charges it.
	}
	return c.end(ctx, usage, func(ctx context.Context, tx *store.RunTx) error {
		c.releaseAndCharge(tx, usage)
		return c.emitRetry(ctx, tx, harness.ModelRetry{Error: interrupted})
	})
}

func (c *call) emitRetry(ctx context.Context, tx *store.RunTx, event harness.ModelRetry) error {
	event.ModelCall = c.event
	return tx.Emit(ctx, harness.ModelRetrying, event)
}

// nextAfterFailure updates the call's state, and returns the error that leads to a retry,
// a pause or the end of the run. An empty [*wire.Wait] has the step run again at once.
func (c *call) nextAfterFailure(tx *store.RunTx, failure *model.Error) error {
	next := c.judgeFailure(tx, failure)
	// A fallback that cannot take the request must not end a run whose first model may come back.
	if ending, ends := errors.AsType[*step.Ending](next); ends && !step.IsPause(next) && c.state.First != nil {
		return c.leaveModel(failure, ending.Reason, true)
	}
	return next
}

func (c *call) judgeFailure(tx *store.RunTx, failure *model.Error) error {
	switch failure.Kind {
	case model.Transient, model.Unreachable, model.Mistake:
		return c.backOff(tx, failure, harness.ReasonModelUnavailable)
	case model.Overflow:
		if c.state.Overflowed || !c.inConversation() {
			return step.Fail(harness.ReasonContextOverflow, "%s", failure.Message)
		}
		// The lower cap makes the next attempt compact the conversation.
		c.state.Overflowed = true
		tx.Run.TokenCap, tx.Run.TokenCapModel = c.inputTokens*3/4, c.model.Name
		return &wire.Wait{}
	}
	if failure.Cause != "" && c.mayPause(tx, failure) {
		return c.backOff(tx, failure, harness.ReasonModelError)
	}
	if !failure.Rejected {
		return step.Fail(harness.ReasonModelError, "%s", failure.Message)
	}
	c.state.Rejections++
	c.state.Rejection = cmp.Or(c.state.Rejection, failure.Message)
	if c.state.Rejections > len(c.suspects) {
		return step.Fail(harness.ReasonModelError, "%s", c.state.Rejection)
	}
	return &wire.Wait{}
}

// mayPause reports whether the run should pause if no model gets past this failure.
func (c *call) mayPause(tx *store.RunTx, failure *model.Error) bool {
	switch {
	case !step.CanPause(c.attempt, c.env.Spec), failure.Kind == model.Mistake:
		return false
	case failure.Kind == model.Transient, !step.IsNewRun(c.attempt, tx.Ledger), c.env.Spec.Continues != "", c.keyLost():
		return true
	case c.state.Outage && (failure.Kind == model.Unreachable || c.state.Candidate > 0):
		return true // The first model may yet come back.
	}
	// The first call of a new run has failed for a reason in its settings. A fleet's keys and
	// addresses belong to its operator, and may be right on another worker. A wrong path in an
	// address looks like an unknown model, which is the user's mistake only if all workers are alike.
	return c.env.Worker.InFleet && (failure.Cause != model.BadModel || c.workersDiffer)
}

// keyLost reports whether the run started with a key that a restart of the host has lost.
func (c *call) keyLost() bool {
	provider, ok := c.model.provider.(*providers.Provider)
	return ok && provider.KeyLost()
}

// tries returns how often a model may fail in this way.
func (c *call) tries(tx *store.RunTx, failure *model.Error, mayPause bool) int {
	switch {
	case c.attempt.PausedFor > 0, mayPause && failure.RetryAfter > maxQuietDelay:
		return 1
	case failure.Kind == model.Unreachable && tx.Ledger.ModelCalls == 0:
		return triesIfNeverReached
	case c.hasFallback, mayPause:
		return usualTries
	}
	return triesBeforeFailing
}

// backOff tries the same model again after a delay, until it has had its tries. If the run
// fails in the end, it does so with the given reason.
func (c *call) backOff(tx *store.RunTx, failure *model.Error, reason string) error {
	mayPause := c.mayPause(tx, failure)
	tries := c.tries(tx, failure, mayPause)
	c.state.Failures++
	c.state.Outage = c.state.Outage || failure.Kind == model.Transient
	switch {
	case c.state.Failures < tries && failure.RetryAfter > 0:
		return step.RetryLater(c.attempt, failure, min(failure.RetryAfter, maxRetryAfter))
	case c.state.Failures < tries:
		delay := min(firstDelay<<(c.state.Failures-1), maxDelay)
		return step.RetryLater(c.attempt, failure, delay-rand.N(delay/4))
	}
	return c.leaveModel(failure, reason, mayPause)
}

// leaveModel goes on to the role's next model. After the last, it pauses the run or fails it.
func (c *call) leaveModel(failure *model.Error, reason string, mayPause bool) error {
	pause := firstFailure{cmp.Or(string(failure.Cause), harness.ReasonModelUnavailable), failure.Message, min(failure.RetryAfter, maxRetryAfter)}
	first := c.state.First
	if c.hasFallback {
		if c.state.Candidate == 0 && mayPause {
			first = &pause
		}
		c.state = callState{Epoch: c.state.Epoch, Outage: c.state.Outage, First: first, Quota: c.state.Quota, Candidate: c.state.Candidate + 1}
		// Unlike a wait, a retry adds nothing to the history of a long pause.
		return step.RetryLater(c.attempt, failure, time.Millisecond)
	}
	if first != nil {
		// The next try starts from the first model, so that is the one to wait for.
		pause = *first
		pause.Message = fmt.Sprintf("%s; the fallback %s failed too: %s", first.Message, c.model.Name, failure.Message)
	}
	ending := step.Fail(reason, "%s", pause.Message)
	if !mayPause && first == nil {
		return ending
	}
	if c.state.Candidate > 0 {
		c.state = callState{Epoch: c.state.Epoch, Quota: c.state.Quota}
	}
	return step.Pause(c.attempt, c.env.Spec, pause.PauseReason, ending, pause.RetryAfter)
}

var errBlocked = &model.Error{Kind: model.Permanent, Rejected: true, Message: "its filter blocked the reply"}

// blockedAgain reports whether a provider's filter has blocked this reply as it blocked an
// earlier one, and there is still something to leave out. The first block ends its run.
// What caused it stays in the conversation, where it would end every later run too.
func (c *call) blockedAgain(reply model.Reply) bool {
	return reply.Stop == model.Refused && c.state.Rejections < len(c.suspects) && slices.ContainsFunc(c.request.Messages, window.IsBlankReply)
}

// moreRoom returns a larger limit on output for a reply that was cut off because thinking
// took most of its room. It returns zero for any other reply, and if the budget, the
// user's own limit or the model allows no more.
func (c *call) moreRoom(reply model.Reply) int {
	if reply.Stop != model.Length || c.budgetLimited {
		return 0
	}
	m, had := c.model, c.request.MaxOutputTokens
	said := reply.Message
	said.Continuation = nil
	saidNothing := strings.TrimSpace(said.Text()) == "" && len(said.Calls) == 0
	mostlyThought := m.can.Thinking && c.env.Estimate(model.Request{Messages: []model.Message{said}}) < had/2
	if !saidNothing && !mostlyThought {
		return 0
	}
	limit := cmp.Or(m.can.MaxOutputTokens, assumedOutputLimit)
	room := min(had*outputGrowth, limit, cmp.Or(m.MaxOutputTokens, limit), m.window-c.inputTokens)
	if room <= had {
		return 0
	}
	return room
}

// retryWithRoom pays for a reply that was cut off, and has the step run again.
func (c *call) retryWithRoom(ctx context.Context, usage *model.Usage, room int) error {
	had := c.request.MaxOutputTokens
	err := c.end(ctx, usage, func(ctx context.Context, tx *store.RunTx) error {
		c.releaseAndCharge(tx, usage)
		c.state.OutputTokens = room
		return c.emitRetry(ctx, tx, harness.ModelRetry{Error: fmt.Sprintf("the reply was cut off at %d output tokens, and the next try may use %d", had, room)})
	})
	if err != nil {
		return err
	}
	return &wire.Wait{}
}
