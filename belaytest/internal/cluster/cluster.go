// Package cluster simulates a Temporal server for package belaytest. It runs each
// execution of a workflow in its own test environment from the Temporal SDK. Start with
// [Cluster].
//
// On its own, a test environment differs from a real server in ways that matter to
// Belay: it jumps to the next timer whenever the workflow is idle, it does not wait for
// a cancelled activity, and it stops at continue-as-new. This package therefore uses
// interceptors to handle timers, child workflows, signals and cancellation itself:
//
//  1. Whatever a workflow asks for (an activity, a timer, a child or a signal) is a
//     command. The command is recorded, and is a [pendingCommand] until it has a
//     result.
//  2. Whatever reaches a workflow (a command's result, a signal or a cancellation) is
//     an [arrival]. Arrivals are queued, and delivered one at a time.
//  3. An execution's arrivals serve as its history. [Cluster.Replay] delivers them
//     again, and checks that the workflow issues the same commands.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/runid"
)

// Cluster is a Temporal client that can start, signal and cancel workflows, and
// nothing else. Set its fields before the first start.
type Cluster struct {
	client.Client

	// Register registers the workflows and activities.
	Register func(worker.Registry) error
	// Gate is called before each attempt at an activity, and may block to pause the
	// run. It is not called for the activities that begin a run, receive its input or
	// finish it.
	Gate func(context.Context) error

	ctx     context.Context
	abort   context.CancelCauseFunc
	running sync.WaitGroup
	// activities counts the activities that are running.
	activities atomic.Int64

	// mu guards the fields below, and every workflowState and pendingCommand.
	mu      sync.Mutex
	flows   map[runid.Key]*workflowState
	skipped map[runid.Key]time.Duration // time added by Skip, for each top-level run
	awaited map[string]bool             // IDs of the requests that a workflow has been told to wait for
	past    []*execution                // executions that have ended, for Replay
}

// workflowState is the state of one workflow that lasts across continue-as-new.
type workflowState struct {
	key   runid.Key
	queue []arrival
	// current is nil while an execution is starting.
	current *execution
	// busy is true until the workflow has processed every arrival in its queue.
	busy, closed, cancelled bool
}

// arrival is a signal, a cancellation, or the result of a command.
type arrival struct {
	at      time.Time
	payload *commonpb.Payloads
	signal  string
	cancel  bool

	// For a result, to and command identify the command that it belongs to.
	to      *execution
	command int
	err     error
}

// New returns a cluster that runs until ctx is cancelled. It calls abort if a workflow
// does something that would leave it stuck on a real server, such as panicking.
func New(ctx context.Context, abort context.CancelCauseFunc) *Cluster {
	c := &Cluster{
		ctx: ctx, abort: abort,
		flows: map[runid.Key]*workflowState{}, skipped: map[runid.Key]time.Duration{}, awaited: map[string]bool{},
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
// It also waits for their activities, which may still write to the store, but only for a few
// seconds, in case a test's own code ignores its context.
func (c *Cluster) Wait() {
	c.running.Wait()
	for limit := time.Now().Add(5 * time.Second); c.activities.Load() > 0 && time.Now().Before(limit); {
		time.Sleep(time.Millisecond)
	}
}

// ExecuteWorkflow starts a workflow, unless one with the same ID is running. The
// returned WorkflowRun is always nil.
func (c *Cluster) ExecuteWorkflow(_ context.Context, options client.StartWorkflowOptions, name any, args ...any) (client.WorkflowRun, error) {
	input, err := converter.GetDefaultDataConverter().ToPayloads(args...)
	if err == nil {
		c.start(runid.Key(options.ID), fmt.Sprint(name), input, func(*commonpb.Payloads, error) {})
	}
	return nil, err
}

func (c *Cluster) start(key runid.Key, name string, input *commonpb.Payloads, done func(*commonpb.Payloads, error)) (started bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.flows[key]; f != nil && !f.closed {
		return false
	}
	f := &workflowState{key: key, busy: true}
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
	for _, s := range x.pending {
		s.drop()
	}
}

// SignalWorkflow returns once the workflow has seen the signal.
func (c *Cluster) SignalWorkflow(ctx context.Context, id, _, name string, arg any) error {
	payload, err := converter.GetDefaultDataConverter().ToPayloads(arg)
	if err != nil {
		return err
	}
	return c.sendAndWait(ctx, runid.Key(id), arrival{signal: name, payload: payload})
}

// CancelWorkflow returns once the cancellation has reached the workflow's activities
// and children.
func (c *Cluster) CancelWorkflow(ctx context.Context, id, _ string) error {
	return c.sendAndWait(ctx, runid.Key(id), arrival{cancel: true})
}

// sendAndWait queues an arrival, and waits until the run and its related runs have
// processed everything in their queues.
func (c *Cluster) sendAndWait(ctx context.Context, key runid.Key, a arrival) error {
	if err := c.send(key, a); err != nil {
		return err
	}
	return c.waitUntil(ctx, func() bool { return c.all(key, func(f *workflowState) bool { return !f.busy }) })
}

func (c *Cluster) send(key runid.Key, a arrival) error {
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

func (c *Cluster) enqueue(f *workflowState, a arrival) {
	a.at = c.now(f.key)
	f.queue = append(f.queue, a)
	f.wake()
}

// wake makes the workflow process its queue. A busy workflow will do so anyway.
func (f *workflowState) wake() {
	if !f.busy && !f.closed {
		f.busy = true
		f.current.env.SignalWorkflow(wakeSignal, nil)
	}
}

// all reports whether condition is true of every open workflow that belongs to the same
// top-level run as key.
func (c *Cluster) all(key runid.Key, condition func(*workflowState) bool) bool {
	for _, f := range c.flows {
		if !f.closed && f.key.Root() == key.Root() && !condition(f) {
			return false
		}
	}
	return true
}

// waitUntil polls condition, with c.mu held, until it is true.
func (c *Cluster) waitUntil(ctx context.Context, condition func() bool) error {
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
