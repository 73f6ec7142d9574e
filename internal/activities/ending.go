package activities

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// ending is an error that ends the run, unless its driver handles it.
type ending struct {
	status  harness.Status
	reason  string
	message string
}

func (e *ending) Error() string { return e.message }

const maxMessageBytes = 4096

func fail(reason, format string, args ...any) *ending {
	return &ending{harness.Failed, reason, clip.Middle(fmt.Sprintf(format, args...), maxMessageBytes)}
}

func stop(reason, format string, args ...any) *ending {
	e := fail(reason, format, args...)
	e.status = harness.Stopped
	return e
}

// outcome stores an ending's message and returns its form for history.
func (o *op) outcome(ctx context.Context, tx *store.RunTx, e *ending) (*wire.Outcome, error) {
	message, err := o.keep(ctx, tx, "ending", e.message)
	return &wire.Outcome{Status: e.status, Reason: e.reason, Error: message}, err
}

// report returns the error that Temporal should see.
func (o *op) report(ctx context.Context, err error) error {
	outcome := &wire.Outcome{Status: harness.Failed, Reason: harness.ReasonTerminated}
	e, ends := errors.AsType[*ending](err)
	switch {
	case err == nil:
		return nil
	case temporal.IsCanceledError(context.Cause(ctx)):
		return temporal.NewCanceledError()
	case ctx.Err() != nil:
		// Whatever went wrong may have been this. It must not read as a cancel.
		return temporal.NewApplicationErrorWithOptions("the attempt was interrupted: "+context.Cause(ctx).Error(), "belay.Interrupted",
			temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
	case ends:
		if err := o.store.UpdateRun(ctx, o.run.Key, func(tx *store.RunTx) (err error) {
			if err := o.lead(ctx, tx); err == nil {
				o.forfeit(tx) // The driver may go on, and its next call would wait for ever.
			} else if !errors.Is(err, errSuperseded) {
				return err
			}
			outcome, err = o.outcome(ctx, tx, e)
			return err
		}); err != nil {
			return o.discreet(err)
		}
	case !errors.Is(err, errFinished):
		return o.discreet(err)
	}
	options := temporal.ApplicationErrorOptions{NonRetryable: true, Details: []any{outcome}}
	if outcome.Status != harness.Failed {
		options.Category = temporal.ApplicationErrorCategoryBenign // Temporal logs any other as an error.
	}
	return temporal.NewApplicationErrorWithOptions(outcome.Reason, wire.EndingError, options)
}

// discreet keeps the text of an unforeseen error out of private history: a
// database or a decoder may quote the value that it could not take.
func (o *op) discreet(err error) error {
	if app, ok := errors.AsType[*temporal.ApplicationError](err); !o.private() {
		return err
	} else if ok && app.Type() == wire.RetryError {
		return app
	}
	return withheld(err)
}

// withheld tells of an error only the type of its first cause.
func withheld(err error) error {
	cause := err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return temporal.NewApplicationError("the text of this error is withheld in private mode", fmt.Sprintf("%T", cause))
}

// hostError ends the run for an error from a controller, middleware, policy or driver.
func hostError(what string, err error) error {
	return fail(harness.ReasonHostError, "%s: %v", what, err)
}
