package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/temporalui"
)

const (
	// firstHeartbeatTimeout applies until Begin has returned the worker's own setting.
	firstHeartbeatTimeout = 6 * time.Second
	// activityTimeout is set only because Temporal requires one. In practice, an
	// activity is limited by its heartbeats and by the timeouts of models and tools.
	activityTimeout = 7 * 24 * time.Hour
)

// retryForever is the retry policy of every step. An activity fails only when its
// worker or the store does, and the run should survive that. A failure of the run
// itself comes back as a [wire.EndingError], which is not retried.
var retryForever = temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 10 * time.Second}

// runStep gives an activity the next step number, and runs it to its end. Whenever
// the activity returns a [wire.Wait] or a [wire.Pause], runStep waits and then schedules
// it again with the same number. The summary labels the activity in the Temporal UI.
func runStep[Out, In any](ctx workflow.Context, e *execution, activity, summary string, in In) (none Out, err error) {
	e.state.Step++
	input := wire.StepInput[In]{Step: e.state.Step, Origin: workflow.GetInfo(ctx).OriginalRunID, In: in}
	options := workflow.ActivityOptions{
		StartToCloseTimeout: activityTimeout, HeartbeatTimeout: firstHeartbeatTimeout,
		WaitForCancellation: true, RetryPolicy: &retryForever, Summary: temporalui.Truncate(summary),
	}
	if e.state.Settings != nil {
		options.HeartbeatTimeout = e.state.Settings.HeartbeatTimeout
	}
	route := e.newRoute(activity, options)

	var paused stepPause
	defer e.endPause(ctx, &paused)
	for delay := firstDelay; ctx.Err() == nil; {
		var result wire.StepResult[Out]
		input.PausedFor = paused.length(ctx)
		next := route.options()
		// An eager activity runs on the workflow's own worker, which may be the one that cannot do it.
		next.DisableEagerExecution = input.Requeued > 0
		err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, next), activity, input).Get(ctx, &result)
		e.wakeWaiters(ctx, result.WakeUps)
		switch pause, ending, pauses := asPause(ctx, err); {
		case pauses:
			input.Requeued++
			err = e.awaitNextTry(ctx, &paused, pause, ending.Error.Preview)
		case noWorkerStarted(err):
			input.Requeued++
			err = route.leaveQueue(ctx)
		case err != nil:
			return none, asEnding(err)
		case result.Wait == nil:
			return result.Out, nil
		case result.Wait.Queue != "":
			input.Requeued++
			err = route.moveTo(ctx, result.Wait.Queue)
		default:
			if result.Wait.ShowsProgress() {
				e.endPause(ctx, &paused)
			}
			input.Resume++
			if call := result.Wait.Remote; call != nil {
				input.Remote, err = callRemote(ctx, *call, &delay)
			} else {
				input.Expired, err = e.waitFor(ctx, *result.Wait, &delay)
			}
		}
		if err != nil {
			return none, err
		}
	}
	return none, ctx.Err()
}

// runCancellableStep is [runStep] for a step that may leave something open when it is
// cancelled: a tool call, a request, a child or a budget reservation. If the step is
// cancelled but the run goes on, the Withdraw activity closes what it left open. If
// the whole run is cancelled, Finish does that instead.
func runCancellableStep[Out, In any](ctx workflow.Context, e *execution, activity, summary string, in In, open wire.Cancelled) (Out, error) {
	open.Step = e.state.Step + 1
	out, err := runStep[Out](ctx, e, activity, summary, in)
	if err != nil && ctx.Err() != nil && e.driverCtx.Err() == nil {
		// Withdraw fails only if the run is ending, and Finish then closes everything.
		_, _ = runStep[struct{}](uncancellable(ctx), e, wire.Withdraw, summary, open)
	}
	return out, err
}

// asEnding turns an activity's [wire.EndingError] into an [*Ending], and returns any
// other error unchanged.
func asEnding(err error) error {
	var outcome wire.Outcome
	if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && app.Type() == wire.EndingError && app.Details(&outcome) == nil {
		return asError(&outcome)
	}
	return err
}
