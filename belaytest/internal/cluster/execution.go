package cluster

import (
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/text/clip"
)

const (
	wakeSignal = "belaytest.wake"
	// never is a timeout so long that it does not fire while a test is stopped in a
	// debugger.
	never = 24 * time.Hour
)

var errStopped = errors.New("the test has ended")

// execution is one execution of a workflow, which lasts until the workflow ends or
// continues as new.
type execution struct {
	interceptor.WorkerInterceptorBase
	*Cluster
	flow  *workflowState
	name  string
	input *commonpb.Payloads
	env   *testsuite.TestWorkflowEnvironment
	// pending holds the commands that are waiting for a result, by command number.
	pending map[int]*pendingCommand

	// The fields below are used only by the test environment's goroutine, and need no
	// lock.
	began, clock time.Time
	commands     []string
	arrivals     []arrival
	cancel       workflow.CancelFunc
	// spins counts the steps tried since the last arrival. endings counts the
	// activities that returned an error telling the run to end.
	spins, endings int
	// During a replay, commands are not carried out, because their results are already
	// queued.
	replaying bool
	over      bool
}

func (x *execution) execute() (*commonpb.Payloads, error) {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(logging.Temporal(zap.NewNop()))
	x.env, x.pending = suite.NewTestWorkflowEnvironment(), map[int]*pendingCommand{}
	x.env.SetTestTimeout(never).SetWorkflowRunTimeout(0)
	x.env.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: string(x.flow.key)})
	x.env.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{x}, DeadlockDetectionTimeout: never})
	if err := x.Register(x.env); err != nil {
		x.abort(err)
		return nil, err
	}

	var args []any
	for _, payload := range x.input.GetPayloads() {
		args = append(args, converter.NewRawValue(payload))
	}
	x.env.ExecuteWorkflow(x.name, args...)

	err := x.env.GetWorkflowError()
	if panicked, ok := errors.AsType[*temporal.PanicError](err); ok {
		x.abort(fmt.Errorf("run %s is stuck: %w\n%s", x.flow.key.RunID(), panicked, panicked.StackTrace()))
	}
	if err != nil {
		return nil, err
	}
	var result converter.RawValue
	err = x.env.GetWorkflowResult(&result)
	return payloads(result), err
}

func payloads(value converter.RawValue) *commonpb.Payloads {
	if value.Payload() == nil {
		return nil
	}
	return &commonpb.Payloads{Payloads: []*commonpb.Payload{value.Payload()}}
}

func (x *execution) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &inbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, x}
}

type inbound struct {
	interceptor.WorkflowInboundInterceptorBase
	x *execution
}

func (in *inbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return in.Next.Init(&outbound{interceptor.WorkflowOutboundInterceptorBase{Next: next}, in.x})
}

func (in *inbound) ExecuteWorkflow(ctx workflow.Context, input *interceptor.ExecuteWorkflowInput) (any, error) {
	x := in.x
	x.mu.Lock()
	x.flow.current = x
	if !x.replaying {
		x.began = x.now(x.flow.key)
	}
	if x.flow.cancelled {
		x.enqueue(x.flow, arrival{cancel: true})
	}
	x.mu.Unlock()
	x.clock = x.began
	x.env.SignalWorkflow(wakeSignal, nil)

	var result any
	err := errStopped
	cancellable, cancel := workflow.WithCancel(ctx)
	x.cancel = cancel
	workflow.Go(cancellable, func(ctx workflow.Context) {
		result, err = in.Next.ExecuteWorkflow(ctx, input)
		x.record("end", result)
		x.over = true
	})
	_ = workflow.Await(ctx, func() bool { return x.over }) // Nothing cancels ctx itself.
	return result, err
}

// HandleSignal receives the wake signal, which is the only signal that the test
// environment is sent. It delivers one arrival, and sends another wake signal for the
// next. The environment runs the workflow until it blocks before it delivers that
// signal.
func (in *inbound) HandleSignal(ctx workflow.Context, _ *interceptor.HandleSignalInput) error {
	x := in.x
	a, answered, ok := x.next()
	if !ok {
		return nil
	}
	x.env.SignalWorkflow(wakeSignal, nil)
	if a.to != nil && answered == nil {
		return nil // The command was cancelled, or belongs to an earlier execution.
	}
	x.arrivals = append(x.arrivals, a)
	x.spins = 0
	if a.at.After(x.clock) {
		x.clock = a.at
	}
	switch {
	case a.cancel:
		x.cancel()
	case a.signal != "":
		return in.Next.HandleSignal(ctx, &interceptor.HandleSignalInput{SignalName: a.signal, Arg: a.payload})
	case a.payload == nil:
		answered.settable.Set(nil, a.err)
	default:
		answered.settable.Set(a.payload, a.err)
	}
	return nil
}

// next takes the next arrival from the queue. If the arrival is the result of a pending
// command, next also returns that command. ok is false if there is nothing to deliver.
func (x *execution) next() (a arrival, answered *pendingCommand, ok bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	f := x.flow
	if x.replaying && len(f.queue) == 0 || !x.replaying && x.ctx.Err() != nil {
		x.over = true
		return a, nil, false
	}
	f.busy = len(f.queue) > 0
	if !f.busy {
		return a, nil, false
	}
	a, f.queue = f.queue[0], f.queue[1:]
	if a.to == x || a.to != nil && x.replaying {
		answered = x.pending[a.command]
		delete(x.pending, a.command)
	}
	return a, answered, true
}

// Replay runs every finished execution again with the same arrivals, as a worker does
// after a crash. It returns an error if an execution issues different commands the
// second time. Call it after [Cluster.Wait].
func (c *Cluster) Replay() error {
	for _, first := range c.past {
		again := &execution{
			Cluster: c, flow: &workflowState{key: first.flow.key, queue: first.arrivals, busy: true},
			name: first.name, input: first.input, began: first.began, replaying: true,
		}
		_, _ = again.execute() // The result is recorded as the last command, and compared below.
		for i := range max(len(first.commands), len(again.commands)) {
			if before, now := first.command(i), again.command(i); before != now {
				return fmt.Errorf("the driver of run %s is not deterministic: its step %d was\n\t%s\nand on replay\n\t%s",
					first.flow.key.RunID(), i+1, clip.Line(before, 400), clip.Line(now, 400))
			}
		}
	}
	return nil
}

func (x *execution) command(i int) string {
	if i < len(x.commands) {
		return x.commands[i]
	}
	return "nothing"
}
