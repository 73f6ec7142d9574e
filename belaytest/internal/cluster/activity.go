package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

const (
	// The test environment retries with no delay, so a failure that repeats would loop
	// forever. maxAttempts limits the attempts at one activity, and maxEndings limits
	// how many run-ending errors a driver may ignore.
	maxAttempts = 100
	maxEndings  = 200
)

// activityContext is the context that all attempts at one activity share.
type activityContext struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// ExecuteActivity runs an activity in the test environment, but handles cancellation
// itself: it cancels the activity's context and waits for the activity to return. The
// environment would report the cancellation without waiting.
func (o *outbound) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	x := o.x
	x.record(name, args...)
	return x.issue(ctx, func(s *pendingCommand) {
		j := &activityContext{}
		j.ctx, j.cancel = context.WithCancelCause(x.ctx)
		x.mu.Lock()
		s.activity, s.ungated = j, name == wire.Begin || name == wire.Receive || name == wire.Finish
		x.mu.Unlock()

		options := workflow.GetActivityOptions(ctx)
		options.ActivityID, options.HeartbeatTimeout = strconv.Itoa(s.command), 0
		// The test environment treats unlimited attempts as ten, so set an explicit
		// limit.
		retries := *cmp.Or(options.RetryPolicy, &temporal.RetryPolicy{})
		retries.MaximumAttempts, options.RetryPolicy = cmp.Or(retries.MaximumAttempts, maxAttempts), &retries
		uncancellable, _ := workflow.NewDisconnectedContext(ctx)
		future := o.Next.ExecuteActivity(workflow.WithActivityOptions(uncancellable, options), name, args...)
		workflow.Go(uncancellable, func(ctx workflow.Context) {
			var result converter.RawValue
			err := future.Get(ctx, &result)
			if err != nil && j.ctx.Err() != nil {
				err = temporal.NewCanceledError()
			}
			x.completeActivity(s, result, err)
		})
	}, func(s *pendingCommand) {
		if s.activity != nil {
			s.activity.cancel(temporal.NewCanceledError())
		}
	})
}

// completeActivity queues an activity's result for the workflow.
func (x *execution) completeActivity(s *pendingCommand, result converter.RawValue, err error) {
	if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && app.Type() == wire.EndingError && !isPause(app) {
		x.endings++
		if x.endings > maxEndings {
			x.abort(fmt.Errorf("the driver of run %s goes on after %d errors that end a run (%s); return them",
				x.flow.key.RunID(), maxEndings, app.Message()))
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	var done wire.StepResult[json.RawMessage]
	if json.Unmarshal(result.Payload().GetData(), &done) == nil && done.Wait != nil {
		x.awaited[done.Wait.Request] = true
	}
	s.answerLocked(payloads(result), err)
}

func isPause(app *temporal.ApplicationError) bool {
	_, _, ok := wire.PauseOf(app)
	return ok
}

func (x *execution) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &attempt{interceptor.ActivityInboundInterceptorBase{Next: next}, x}
}

type attempt struct {
	interceptor.ActivityInboundInterceptorBase
	x *execution
}

func (a *attempt) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (result any, err error) {
	x, info := a.x, activity.GetInfo(ctx)
	x.activities.Add(1)
	defer x.activities.Add(-1)
	command, _ := strconv.Atoi(info.ActivityID)
	x.mu.Lock()
	s := x.pending[command]
	x.mu.Unlock()

	ctx = withValues{s.activity.ctx, context.WithoutCancel(ctx)}
	if err = ctx.Err(); err == nil && !s.ungated {
		err = x.Gate(ctx)
	}
	if err == nil {
		result, err = a.Next.ExecuteActivity(ctx, in)
	}
	if err != nil && info.Attempt >= maxAttempts {
		x.abort(fmt.Errorf("%s of run %s keeps failing: %w", info.ActivityType.Name, x.flow.key.RunID(), err))
	}
	if err != nil && ctx.Err() != nil {
		return nil, temporal.NewNonRetryableApplicationError("cancelled", "", nil)
	}
	return result, err
}

// withValues is a context that also has the values of another.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}
