package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

// MaxMessageBytes bounds an error message or a reason that is stored.
const MaxMessageBytes = 4096

// Ending is an error that ends the run, unless the run's driver handles it.
type Ending struct {
	Status  harness.Status
	Reason  string
	Message string
}

func (e *Ending) Error() string { return e.Message }

// Fail returns an ending with the status failed.
func Fail(reason, format string, args ...any) *Ending {
	return &Ending{harness.Failed, reason, clip.Middle(fmt.Sprintf(format, args...), MaxMessageBytes)}
}

// Stop returns an ending with the status stopped, for a run that has met a limit.
func Stop(reason, format string, args ...any) *Ending {
	e := Fail(reason, format, args...)
	e.Status = harness.Stopped
	return e
}

// Invalid fails a run that asks for something impossible.
func Invalid(format string, args ...any) *Ending {
	return Fail(harness.ReasonInvalidRequest, format, args...)
}

// Cancelled ends a run whose cancellation is in the store.
func Cancelled() *Ending {
	return &Ending{harness.Cancelled, harness.ReasonCancelled, "the run was cancelled"}
}

// UserCodeError fails a run for an error from code that the application supplied,
// such as a controller, middleware, a policy or a driver.
func UserCodeError(what string, err error) error {
	return Fail(harness.ReasonHostError, "%s: %v", what, err)
}

// EndingOf returns the ending that a finished run's result describes.
func EndingOf(result harness.Result) *Ending {
	return &Ending{result.Status, result.Reason, result.Error}
}

// Is reports whether err is an ending with the given reason.
func Is(err error, reason string) bool {
	e, ok := errors.AsType[*Ending](err)
	return ok && e.Reason == reason
}

// SaveEnding stores an ending's message, and returns the ending in the form that
// goes into Temporal's history.
func (a *Attempt) SaveEnding(ctx context.Context, tx *store.RunTx, e *Ending) (*wire.Outcome, error) {
	message, err := a.SaveText(ctx, tx, "ending", e.Message)
	return &wire.Outcome{Status: e.Status, Reason: e.Reason, Error: message}, err
}

// RetryLater returns an error that has Temporal try the activity again after a delay.
// With no delay, Temporal uses its own backoff.
func RetryLater(a *Attempt, cause error, delay time.Duration) error {
	message := a.Preview(clip.Line(cause.Error(), wire.MaxPreviewBytes))
	return temporal.NewApplicationErrorWithOptions(message, wire.RetryError, temporal.ApplicationErrorOptions{
		NextRetryDelay: delay, Category: temporal.ApplicationErrorCategoryBenign,
	})
}

// Report turns the error of an attempt into the error that Temporal should see.
func Report(ctx context.Context, a *Attempt, err error) error {
	ending, ends := errors.AsType[*Ending](err)
	pause, pauses := errors.AsType[*paused](err)
	switch {
	case err == nil:
		return nil
	case temporal.IsCanceledError(context.Cause(ctx)):
		return temporal.NewCanceledError()
	case ctx.Err() != nil:
		// The interruption may have caused the error, so the step is retried. The
		// error must not look like a cancellation to the workflow.
		return temporal.NewApplicationErrorWithOptions("the attempt was interrupted: "+context.Cause(ctx).Error(), "belay.Interrupted",
			temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
	case pauses:
		return reportPause(ctx, a, pause)
	case ends:
		return reportEnding(ctx, a, ending)
	case errors.Is(err, runid.ErrTooLong):
		return reportEnding(ctx, a, Invalid("a child run cannot start: %v", err))
	case errors.Is(err, ErrFinished):
		return endingError(&wire.Outcome{Status: harness.Failed, Reason: harness.ReasonTerminated})
	}
	return redactIfPrivate(a, err)
}

func reportEnding(ctx context.Context, a *Attempt, ending *Ending) error {
	var outcome *wire.Outcome
	err := a.Store.UpdateRun(ctx, a.Run.Key, func(tx *store.RunTx) error {
		err := a.CheckNewest(ctx, tx)
		if err == nil {
			// The driver may go on, and its next call must not wait for budget that
			// this step still holds.
			ChargeReservation(tx, a.Reservation(), nil)
		} else if !errors.Is(err, ErrSuperseded) {
			return err
		}
		if err := tx.DropPause(ctx, a.Step); err != nil {
			return err
		}
		outcome, err = a.SaveEnding(ctx, tx, ending)
		return err
	})
	if err != nil {
		return redactIfPrivate(a, err)
	}
	return endingError(outcome)
}

func endingError(outcome *wire.Outcome) error {
	options := temporal.ApplicationErrorOptions{NonRetryable: true, Details: []any{outcome}}
	// A step that finds its run finished has not gone wrong. The workflow of a child whose
	// answer is kept from an earlier run always does.
	if outcome.Status != harness.Failed || outcome.Reason == harness.ReasonTerminated {
		options.Category = temporal.ApplicationErrorCategoryBenign // Temporal logs any other category as an error.
	}
	return temporal.NewApplicationErrorWithOptions(outcome.Reason, wire.EndingError, options)
}

func pauseError(outcome *wire.Outcome, pause wire.Pause) error {
	return temporal.NewApplicationErrorWithOptions("paused: "+pause.Reason, wire.EndingError, temporal.ApplicationErrorOptions{
		NonRetryable: true, Details: []any{outcome, pause}, Category: temporal.ApplicationErrorCategoryBenign,
	})
}

func redactIfPrivate(a *Attempt, err error) error {
	if !a.Private() {
		return err
	}
	return RedactError(err)
}

// RedactError returns an error that gives only the type of err's innermost cause. It
// is for private mode, since a database or a decoder may quote the user's content in
// its message.
func RedactError(err error) error {
	if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && (app.Type() == wire.RetryError || app.Type() == wire.NotFoundError) {
		return app // Belay has written these, and left the user's text out.
	}
	cause := err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return temporal.NewApplicationError("the text of this error is withheld in private mode", fmt.Sprintf("%T", cause))
}
