// Package cluster stands in for a Temporal server, with one of the SDK's test
// environments for each execution of a workflow.
//
// An environment alone would skip to the next timer whenever its workflow is idle,
// abandon a cancelled activity, and end at continue-as-new. So interceptors take
// timers, children, signals and cancellation out of its hands. All of those reach
// a workflow as arrivals, one at a time, which also makes a history to replay.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

// Cluster is a Temporal client that can start, signal and cancel workflows, and
// nothing else. Set its fields before the first start.
type Cluster struct {
	client.Client

	// Register registers the workflows and activities.
	Register func(worker.Registry) error
	// Gate is called before each attempt at a step of a driver's, and may hold it.
	Gate func(context.Context) error

	ctx     context.Context
	abort   context.CancelCauseFunc
	running sync.WaitGroup

	// mu guards the rest, and every flow and slot.
	mu      sync.Mutex
	flows   map[wire.Key]*flow
	skipped map[wire.Key]time.Duration
	awaited map[string]bool
	past    []*execution
}

// flow is a workflow across its executions.
type flow struct {
	key   wire.Key
	queue []arrival
	// current is nil while an execution is starting.
	current *execution
	// busy holds until the workflow has dealt with all its arrivals.
	busy, closed, cancelled bool
}

// arrival is a signal, a cancel, or the answer to one execution's command.
type arrival struct {
	at      time.Time
	payload *commonpb.Payloads
	signal  string
	cancel  bool

	to      *execution
	command int
	err     error
}

// New returns a cluster that works until ctx ends. It calls abort if a workflow
// would be stuck on a real server.
func New(ctx context.Context, abort context.CancelCauseFunc) *Cluster {
	c := &Cluster{
		ctx: ctx, abort: abort,
		flows: map[wire.Key]*flow{}, skipped: map[wire.Key]time.Duration{}, awaited: map[string]bool{},
	}
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, f := range c.flows {
			f.wake()
		}
	})
	return c
}

// Wait waits for the workflows to stop, as they do when the cluster's context ends.
func (c *Cluster) Wait() { c.running.Wait() }

// ExecuteWorkflow starts a workflow unless it is running. It returns no handle.
func (c *Cluster) ExecuteWorkflow(_ context.Context, options client.StartWorkflowOptions, name any, args ...any) (client.WorkflowRun, error) {
	input, err := converter.GetDefaultDataConverter().ToPayloads(args...)
	if err == nil {
		c.start(wire.Key(options.ID), fmt.Sprint(name), input, func(*commonpb.Payloads, error) {})
	}
	return nil, err
}

func (c *Cluster) start(key wire.Key, name string, input *commonpb.Payloads, done func(*commonpb.Payloads, error)) (started bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.flows[key]; f != nil && !f.closed {
		return false
	}
	f := &flow{key: key, busy: true}
	c.flows[key] = f
	c.running.Go(func() {
		for {
			x := &execution{Cluster: c, flow: f, name: name, input: input}
			result, err := x.execute()
			next, continues := errors.AsType[*workflow.ContinueAsNewError](err)
			if !continues {
				done(result, err)
			}
			c.retire(x, continues)
			if !continues {
				return
			}
			name, input = next.WorkflowType.Name, next.Input
		}
	})
	return true
}

func (c *Cluster) retire(x *execution, continues bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.past = append(c.past, x)
	x.flow.current, x.flow.busy, x.flow.closed = nil, continues, !continues
	for _, s := range x.slots {
		s.drop()
	}
}

// SignalWorkflow returns once the workflow has seen the signal.
func (c *Cluster) SignalWorkflow(ctx context.Context, id, _, name string, arg any) error {
	payload, err := converter.GetDefaultDataConverter().ToPayloads(arg)
	if err != nil {
		return err
	}
	return c.tell(ctx, wire.Key(id), arrival{signal: name, payload: payload})
}

// CancelWorkflow returns once the cancel has reached the activities and children.
func (c *Cluster) CancelWorkflow(ctx context.Context, id, _ string) error {
	return c.tell(ctx, wire.Key(id), arrival{cancel: true})
}

func (c *Cluster) tell(ctx context.Context, key wire.Key, a arrival) error {
	if err := c.send(key, a); err != nil {
		return err
	}
	return c.until(ctx, func() bool { return c.all(key, func(f *flow) bool { return !f.busy }) })
}

func (c *Cluster) send(key wire.Key, a arrival) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.flows[key]
	if f == nil || f.closed {
		return serviceerror.NewNotFound("the workflow is not running")
	}
	f.cancelled = f.cancelled || a.cancel
	c.enqueue(f, a)
	return nil
}

func (c *Cluster) enqueue(f *flow, a arrival) {
	a.at = c.now(f.key)
	f.queue = append(f.queue, a)
	f.wake()
}

// wake has the workflow look at its queue, unless it is about to.
func (f *flow) wake() {
	if !f.busy && !f.closed {
		f.busy = true
		f.current.env.SignalWorkflow(wakeSignal, nil)
	}
}

// all reports whether every open workflow of a run's tree meets a condition.
func (c *Cluster) all(key wire.Key, condition func(*flow) bool) bool {
	for _, f := range c.flows {
		if !f.closed && f.key.Root() == key.Root() && !condition(f) {
			return false
		}
	}
	return true
}

// until waits for a condition, which it checks under the lock.
func (c *Cluster) until(ctx context.Context, condition func() bool) error {
	for {
		c.mu.Lock()
		met := condition()
		c.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
}
