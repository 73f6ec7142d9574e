package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
)

const (
	// eventsPerCommand is the number of events that an activity and its workflow task
	// add to a real history. It is used to estimate the history's length.
	eventsPerCommand = 6
	// maxSpins is how many steps a workflow may try between two arrivals before it is
	// considered to be in an endless loop.
	maxSpins = 200_000
)

// pendingCommand is a command whose result has not been delivered yet.
type pendingCommand struct {
	x        *execution
	command  int
	settable workflow.Settable
	answered bool

	// These fields are set only for a timer.
	timer *time.Timer
	due   time.Time

	// These fields are set only for an activity. ungated marks a short bookkeeping
	// activity, which runs even while the test has paused the run.
	activity *activityContext
	ungated  bool
}

func (s *pendingCommand) answer(payload *commonpb.Payloads, err error) {
	s.x.mu.Lock()
	defer s.x.mu.Unlock()
	s.answerLocked(payload, err)
}

func (s *pendingCommand) answerLocked(payload *commonpb.Payloads, err error) {
	if !s.answered {
		s.drop()
		s.x.enqueue(s.x.flow, arrival{to: s.x, command: s.command, payload: payload, err: err})
	}
}

// drop marks the command as answered, and stops its timer or activity.
func (s *pendingCommand) drop() {
	s.answered = true
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.activity != nil {
		s.activity.cancel(errStopped)
	}
}

// record appends a description of a command to x.commands, for Replay to compare.
func (x *execution) record(kind string, details ...any) {
	if !x.over {
		encoded, _ := json.Marshal(details) // Temporal encodes the same values, and reports any error.
		x.commands = append(x.commands, kind+" "+string(encoded))
		x.env.SetCurrentHistoryLength(len(x.commands) * eventsPerCommand)
	}
}

// issue returns a future for the result of the command that was recorded last. It calls
// start to carry the command out, except during a replay. It calls onCancel if ctx is
// cancelled before the result arrives.
func (x *execution) issue(ctx workflow.Context, start, onCancel func(*pendingCommand)) workflow.Future {
	future, settable := workflow.NewFuture(ctx)
	if x.over || ctx.Err() != nil {
		settable.SetError(temporal.NewCanceledError())
		return future
	}
	s := &pendingCommand{x: x, command: len(x.commands), settable: settable}
	x.mu.Lock()
	x.pending[s.command] = s
	x.mu.Unlock()
	if !x.replaying {
		start(s)
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		if workflow.Await(ctx, future.IsReady) != nil {
			onCancel(s)
		}
	})
	return future
}

type outbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	x *execution
}

// GetInfo detects a driver that loops without ever blocking. Belay's workflow calls
// GetInfo for every step, even for one that is skipped because the run was cancelled.
func (o *outbound) GetInfo(ctx workflow.Context) *workflow.Info {
	o.x.spins++
	if o.x.spins > maxSpins {
		panic("its driver loops without ever waiting; return the errors of the run's methods")
	}
	return o.Next.GetInfo(ctx)
}

func (o *outbound) Now(workflow.Context) time.Time { return o.x.clock }

func (o *outbound) NewTimer(ctx workflow.Context, d time.Duration) workflow.Future {
	return o.NewTimerWithOptions(ctx, d, workflow.TimerOptions{})
}

// NewTimerWithOptions skips the time for which a paused or sleeping run waits.
func (o *outbound) NewTimerWithOptions(ctx workflow.Context, d time.Duration, options workflow.TimerOptions) workflow.Future {
	x := o.x
	x.record("timer", d)
	return x.issue(ctx, func(s *pendingCommand) {
		x.mu.Lock()
		defer x.mu.Unlock()
		s.due = x.clock.Add(d)
		s.timer = time.AfterFunc(s.due.Sub(x.now(x.flow.key)), func() { s.answer(nil, nil) })
		isSkipped := options.Summary == wire.PauseTimer || strings.HasPrefix(options.Summary, wire.SleepTimer)
		for isSkipped && !s.answered {
			x.skipToNext(x.flow.key, s.due)
		}
	}, func(s *pendingCommand) {
		x.mu.Lock()
		s.drop()
		delete(x.pending, s.command)
		x.mu.Unlock()
		s.settable.SetError(temporal.NewCanceledError())
	})
}

func (o *outbound) Sleep(ctx workflow.Context, d time.Duration) error {
	return o.NewTimer(ctx, d).Get(ctx, nil)
}

func (o *outbound) AwaitWithTimeout(ctx workflow.Context, d time.Duration, condition func() bool) (bool, error) {
	return o.AwaitWithOptions(ctx, workflow.AwaitOptions{Timeout: d}, condition)
}

func (o *outbound) AwaitWithOptions(ctx workflow.Context, options workflow.AwaitOptions, condition func() bool) (bool, error) {
	timer := o.NewTimerWithOptions(ctx, options.Timeout, options.TimerOptions)
	if err := workflow.Await(ctx, func() bool { return condition() || timer.IsReady() }); err != nil || condition() {
		return err == nil, err
	}
	return false, timer.Get(ctx, nil)
}

func (o *outbound) SignalExternalWorkflow(ctx workflow.Context, id, _, name string, arg any) workflow.Future {
	o.x.record("signal", id, name, arg)
	return o.x.issue(ctx, func(s *pendingCommand) {
		payload, err := converter.GetDefaultDataConverter().ToPayloads(arg)
		if err == nil {
			err = o.x.send(runid.Key(id), arrival{signal: name, payload: payload})
		}
		s.answer(nil, err)
	}, func(*pendingCommand) {})
}

func (o *outbound) ExecuteChildWorkflow(ctx workflow.Context, name string, args ...any) workflow.ChildWorkflowFuture {
	x, key := o.x, runid.Key(workflow.GetChildWorkflowOptions(ctx).WorkflowID)
	x.record("child", key, args)
	return child{Future: x.issue(ctx, func(s *pendingCommand) {
		input, err := converter.GetDefaultDataConverter().ToPayloads(args...)
		if err != nil || !x.start(key, name, input, s.answer) {
			s.answer(nil, errors.Join(fmt.Errorf("workflow %s cannot start", key), err))
		}
	}, func(*pendingCommand) {
		if !x.replaying {
			_ = x.send(key, arrival{cancel: true}) // The child may have ended already.
		}
	})}
}

// child is a ChildWorkflowFuture that supports only Get and IsReady. The other methods
// come from the nil interface in unsupported, and panic.
type child struct {
	workflow.Future
	unsupported
}

type unsupported struct{ workflow.ChildWorkflowFuture }
