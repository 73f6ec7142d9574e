package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

const (
	// eventsPerCommand is what an activity and its workflow task add to a history.
	eventsPerCommand = 6
	// maxSpins is far more calls than a workflow makes without waiting for one.
	maxSpins = 200_000
)

// slot is a command that awaits its answer.
type slot struct {
	x        *execution
	command  int
	settable workflow.Settable
	answered bool

	// A timer has these.
	timer *time.Timer
	due   time.Time

	// An activity has these. prompt marks one that is never held, and never long.
	job    *job
	prompt bool
}

func (s *slot) answer(payload *commonpb.Payloads, err error) {
	s.x.mu.Lock()
	defer s.x.mu.Unlock()
	s.answerLocked(payload, err)
}

func (s *slot) answerLocked(payload *commonpb.Payloads, err error) {
	if !s.answered {
		s.drop()
		s.x.enqueue(s.x.flow, arrival{to: s.x, command: s.command, payload: payload, err: err})
	}
}

// drop ends whatever would have answered.
func (s *slot) drop() {
	if s.answered = true; s.timer != nil {
		s.timer.Stop()
	}
	if s.job != nil {
		s.job.cancel(errStopped)
	}
}

func (x *execution) record(kind string, details ...any) {
	if !x.over {
		encoded, _ := json.Marshal(details) // Temporal has the same values to encode, and says if it cannot.
		x.commands = append(x.commands, kind+" "+string(encoded))
		x.env.SetCurrentHistoryLength(len(x.commands) * eventsPerCommand)
	}
}

// issue opens a slot for the command last recorded, and calls start unless this is
// a replay. It calls onCancel if ctx ends before the answer arrives.
func (x *execution) issue(ctx workflow.Context, start, onCancel func(*slot)) workflow.Future {
	future, settable := workflow.NewFuture(ctx)
	if x.over || ctx.Err() != nil {
		settable.SetError(temporal.NewCanceledError())
		return future
	}
	s := &slot{x: x, command: len(x.commands), settable: settable}
	x.mu.Lock()
	x.slots[s.command] = s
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

// GetInfo is called for each step, even one that a cancel keeps from being taken.
func (o *outbound) GetInfo(ctx workflow.Context) *workflow.Info {
	if o.x.spins++; o.x.spins > maxSpins {
		panic("its driver loops without ever waiting; return the errors of the run's methods")
	}
	return o.Next.GetInfo(ctx)
}

func (o *outbound) Now(workflow.Context) time.Time { return o.x.clock }

func (o *outbound) NewTimer(ctx workflow.Context, d time.Duration) workflow.Future {
	x := o.x
	x.record("timer", d)
	return x.issue(ctx, func(s *slot) {
		x.mu.Lock()
		defer x.mu.Unlock()
		s.due = x.clock.Add(d)
		s.timer = time.AfterFunc(s.due.Sub(x.now(x.flow.key)), func() { s.answer(nil, nil) })
	}, func(s *slot) {
		x.mu.Lock()
		s.drop()
		delete(x.slots, s.command)
		x.mu.Unlock()
		s.settable.SetError(temporal.NewCanceledError())
	})
}

func (o *outbound) NewTimerWithOptions(ctx workflow.Context, d time.Duration, _ workflow.TimerOptions) workflow.Future {
	return o.NewTimer(ctx, d)
}

func (o *outbound) Sleep(ctx workflow.Context, d time.Duration) error {
	return o.NewTimer(ctx, d).Get(ctx, nil)
}

func (o *outbound) AwaitWithTimeout(ctx workflow.Context, d time.Duration, condition func() bool) (bool, error) {
	timer := o.NewTimer(ctx, d)
	if err := workflow.Await(ctx, func() bool { return condition() || timer.IsReady() }); err != nil || condition() {
		return err == nil, err
	}
	return false, timer.Get(ctx, nil)
}

func (o *outbound) AwaitWithOptions(ctx workflow.Context, options workflow.AwaitOptions, condition func() bool) (bool, error) {
	return o.AwaitWithTimeout(ctx, options.Timeout, condition)
}

func (o *outbound) SignalExternalWorkflow(ctx workflow.Context, id, _, name string, arg any) workflow.Future {
	o.x.record("signal", id, name, arg)
	return o.x.issue(ctx, func(s *slot) {
		payload, err := converter.GetDefaultDataConverter().ToPayloads(arg)
		if err == nil {
			err = o.x.send(wire.Key(id), arrival{signal: name, payload: payload})
		}
		s.answer(nil, err)
	}, func(*slot) {})
}

func (o *outbound) ExecuteChildWorkflow(ctx workflow.Context, name string, args ...any) workflow.ChildWorkflowFuture {
	x, key := o.x, wire.Key(workflow.GetChildWorkflowOptions(ctx).WorkflowID)
	x.record("child", key, args)
	return child{Future: x.issue(ctx, func(s *slot) {
		input, err := converter.GetDefaultDataConverter().ToPayloads(args...)
		if err != nil || !x.start(key, name, input, s.answer) {
			s.answer(nil, errors.Join(fmt.Errorf("workflow %s cannot start", key), err))
		}
	}, func(*slot) {
		if !x.replaying {
			_ = x.send(key, arrival{cancel: true}) // It may have ended.
		}
	})}
}

// child is a future that can only be waited for.
type child struct {
	workflow.Future
	unsupported
}

type unsupported struct{ workflow.ChildWorkflowFuture }
