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
	// The environment skips the delay between attempts, so these would spin.
	maxAttempts = 100
	maxEndings  = 200
)

// job is an activity across its attempts.
type job struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// ExecuteActivity hides a cancel from the environment, and passes it straight to
// the activity, whose end it awaits.
func (o *outbound) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	x := o.x
	x.record(name, args...)
	return x.issue(ctx, func(s *slot) {
		j := &job{}
		j.ctx, j.cancel = context.WithCancelCause(x.ctx)
		x.mu.Lock()
		s.job, s.prompt = j, name == wire.Begin || name == wire.Receive || name == wire.Finish
		x.mu.Unlock()

		options := workflow.GetActivityOptions(ctx)
		options.ActivityID, options.HeartbeatTimeout = strconv.Itoa(s.command), 0
		// The environment would take no limit to mean ten attempts.
		retries := *cmp.Or(options.RetryPolicy, &temporal.RetryPolicy{})
		retries.MaximumAttempts, options.RetryPolicy = cmp.Or(retries.MaximumAttempts, maxAttempts), &retries
		calm, _ := workflow.NewDisconnectedContext(ctx)
		future := o.Next.ExecuteActivity(workflow.WithActivityOptions(calm, options), name, args...)
		workflow.Go(calm, func(ctx workflow.Context) {
			var result converter.RawValue
			err := future.Get(ctx, &result)
			if err != nil && j.ctx.Err() != nil {
				err = temporal.NewCanceledError()
			}
			x.conclude(s, result, err)
		})
	}, func(s *slot) {
		if s.job != nil {
			s.job.cancel(temporal.NewCanceledError())
		}
	})
}

func (x *execution) conclude(s *slot, result converter.RawValue, err error) {
	if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && app.Type() == wire.EndingError {
		if x.endings++; x.endings > maxEndings {
			x.abort(fmt.Errorf("the driver of run %s goes on after %d errors that end a run (%s); return them",
				x.flow.key.RunID(), maxEndings, app.Message()))
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	var done wire.Done[json.RawMessage]
	if json.Unmarshal(result.Payload().GetData(), &done) == nil && done.Wait != nil {
		x.awaited[done.Wait.Request] = true
	}
	s.answerLocked(payloads(result), err)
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
	command, _ := strconv.Atoi(info.ActivityID)
	x.mu.Lock()
	s := x.slots[command]
	x.mu.Unlock()

	ctx = withValues{s.job.ctx, context.WithoutCancel(ctx)}
	if err = ctx.Err(); err == nil && !s.prompt {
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
