package toolcall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store/journal"
)

// timeoutGrace is how long a function that has timed out has to stop its work, before the run
// goes on without it.
const timeoutGrace = 2 * time.Second

type toolFunc = func(context.Context, json.RawMessage) (harness.Output, error)

// timeoutError is the error of a function that has not finished in this much time.
type timeoutError time.Duration

func (e timeoutError) Error() string { return "it timed out after " + time.Duration(e).String() }

// Is makes the journal neither repeat nor reconcile the effect, which may still be running.
func (timeoutError) Is(target error) bool { return target == journal.ErrUnknown }

// panicError is the error of a function that has panicked.
type panicError string

func (e panicError) Error() string { return string(e) }

// timeout returns the limit on each of the tool's functions, or zero if there is none.
func (c *call) timeout() time.Duration {
	timeout := cmp.Or(c.node.Timeout, c.tool.Timeout)
	isWorkflow := c.tool.Remote != nil && c.tool.Remote.Workflow != ""
	limit := time.Duration(min(c.env.Definition.Limits.ToolSeconds, math.MaxInt32)) * time.Second
	switch {
	case limit > 0 && (timeout <= 0 || timeout > limit):
		return limit
	case timeout == 0 && !isWorkflow:
		return harness.DefaultToolTimeout
	}
	return max(timeout, 0)
}

// runTool does the tool's work, here or on another worker.
func (c *call) runTool(ctx context.Context, note string, live io.Writer) (harness.Output, error) {
	if c.tool.Remote != nil {
		return c.runRemote(ctx)
	}
	return c.invoke(ctx, c.tool.Run, note, live)
}

// reconcileAfterTimeout returns the output of an effect that has timed out, if the tool can
// confirm that it happened. Otherwise it returns the timeout, even if the tool says that the
// effect has not happened, because it still may.
func (c *call) reconcileAfterTimeout(ctx context.Context, timeout error, note string, live io.Writer) (harness.Output, error) {
	if c.tool.Reconcile != nil {
		if out, err := c.invoke(ctx, c.tool.Reconcile, note, live); err == nil && out.Failure == nil {
			return out, nil
		}
	}
	return harness.Output{}, timeout
}

// invoke calls the tool's Run or Reconcile in a span.
func (c *call) invoke(ctx context.Context, f toolFunc, note string, live io.Writer) (out harness.Output, err error) {
	if f == nil {
		return out, errors.New("this worker has no such tool")
	}
	run := c.attempt.Run
	ctx, span := c.env.Worker.Telemetry.Tool(runenv.ToolContext(ctx, run, c.Call, note, live), run, c.tool.Name, c.ID)
	// The function passed to Do returns an error only to mark the span as failed.
	_ = span.Do(func() error {
		out, err = callWithTimeout(ctx, c, f)
		if _, timedOut := errors.AsType[timeoutError](err); timedOut {
			return asFailure(err)
		} else if _, panicked := errors.AsType[panicError](err); panicked {
			return &harness.Failure{Kind: "panic"}
		} else if err == nil && out.Failure != nil {
			return out.Failure
		}
		return err
	})
	return out, err
}

// callWithTimeout calls one of the tool's functions, and returns when its time is up even if the
// function ignores its context. A panic becomes [harness.ErrUncertain], because nobody knows how
// far the function got.
func callWithTimeout[T any](ctx context.Context, c *call, f func(context.Context, json.RawMessage) (T, error)) (none T, _ error) {
	timeout, attempt, arguments := c.timeout(), c.attempt, c.Arguments
	var abandon <-chan time.Time
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, timeoutError(timeout))
		defer cancel()
		abandon = time.After(timeout + timeoutGrace)
	}

	var (
		result   T
		err      error
		returned = make(chan struct{})
	)
	go func() {
		defer close(returned)
		if panicked := step.Guard(attempt, func() error { result, err = f(ctx, arguments); return nil }); panicked != nil {
			err = fmt.Errorf("%w: %w", harness.ErrUncertain, panicError(panicked.Error()))
		}
	}()
	select {
	case <-abandon:
		return none, timeoutError(timeout)
	case <-returned:
	}
	if _, timedOut := errors.AsType[timeoutError](context.Cause(ctx)); timedOut && (err != nil || hasFailed(result)) {
		return none, timeoutError(timeout)
	}
	return result, err
}

// hasFailed reports whether a function's result is a tool's output with a failure, which is how the
// shell reports that its context has ended.
func hasFailed(result any) bool {
	out, ok := result.(harness.Output)
	return ok && out.Failure != nil
}

func asFailure(err error) *harness.Failure {
	if failure, ok := errors.AsType[*harness.Failure](err); ok {
		return failure
	}
	if timeout, ok := errors.AsType[timeoutError](err); ok {
		return &harness.Failure{
			Kind: harness.FailTimeout, Message: fmt.Sprintf("The call timed out after %v.", time.Duration(timeout)),
			Recovery: "Ask for less at once, or go on without it.",
		}
	}
	return &harness.Failure{Kind: harness.FailTool, Message: err.Error()}
}
