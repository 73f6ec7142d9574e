package workflows

import (
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

// A step that needs the run's workspace goes to the task queue of the workspace's root. If no
// worker starts it there, the root may have changed in a deploy. The step then goes back to
// the run's own task queue, where any worker runs it, names the queue that now serves the
// workspace, or pauses the run. If it names the same queue again, the step waits there, and
// asks again from time to time.

const (
	// rerouting is the GetVersion ID of the change that lets a step leave a workspace's queue.
	rerouting = "reroute"
	// maxQueueWait is the longest wait between two such questions, in heartbeat timeouts.
	maxQueueWait = 8
)

// route decides on which task queue one step is scheduled.
type route struct {
	exec *execution
	// own holds the step's options on the run's own task queue.
	own workflow.ActivityOptions
	// queue is the workspace's task queue, or empty while the step goes to the run's own.
	queue string
	// unserved is the queue on which no worker has last started the step.
	unserved string
	// wait is how long the step has last waited for a worker of that queue.
	wait time.Duration
}

// newRoute sends the activities that always need the workspace straight to its workers. Any
// other activity starts on the run's own task queue, and returns a [wire.Wait] if it has to move.
func (e *execution) newRoute(activity string, options workflow.ActivityOptions) *route {
	r := &route{exec: e, own: options, wait: options.HeartbeatTimeout}
	if activity == wire.CallTool || activity == wire.EndTurn {
		r.queue = e.state.WorkspaceQueue
	}
	return r
}

// options returns the options for the step's next activity. On a workspace's queue, the
// activity times out if no worker starts it.
func (r *route) options() workflow.ActivityOptions {
	options := r.own
	if r.queue != "" {
		options.TaskQueue, options.ScheduleToStartTimeout = r.queue, options.HeartbeatTimeout
	}
	return options
}

func noWorkerStarted(err error) bool {
	timeout, ok := errors.AsType[*temporal.TimeoutError](err)
	return ok && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START
}

// leaveQueue sends the step back to the run's own task queue, after no worker has started it.
func (r *route) leaveQueue(ctx workflow.Context) error {
	if workflow.GetVersion(ctx, rerouting, workflow.DefaultVersion, 1) == workflow.DefaultVersion {
		return r.awaitWorker(ctx, 0)
	}
	r.unserved, r.queue, r.exec.state.WorkspaceQueue = r.queue, "", ""
	return nil
}

// moveTo sends the step, and the run's later ones, to the queue that a worker has named.
func (r *route) moveTo(ctx workflow.Context, queue string) error {
	r.queue, r.exec.state.WorkspaceQueue = queue, queue
	if queue != r.unserved {
		return nil
	}
	r.wait = min(2*r.wait, maxQueueWait*r.own.HeartbeatTimeout)
	err := r.awaitWorker(ctx, r.wait)
	if noWorkerStarted(err) {
		return r.leaveQueue(ctx)
	}
	return err
}

// awaitWorker waits until a worker on the workspace's task queue has a free slot, and shows
// that the run is waiting for one. It schedules one empty activity, which stays queued until
// the timeout. A timeout of zero never expires.
func (r *route) awaitWorker(ctx workflow.Context, timeout time.Duration) error {
	e := r.exec
	e.waitingForWorker++
	e.updateUI(ctx)
	defer func() {
		e.waitingForWorker--
		e.updateUI(ctx)
	}()
	options := r.options()
	options.ScheduleToStartTimeout, options.Summary = timeout, "waiting for the worker that holds the workspace"
	pingCtx := workflow.WithActivityOptions(ctx, options)
	return asEnding(workflow.ExecuteActivity(pingCtx, wire.Ping, wire.StepInput[struct{}]{}).Get(pingCtx, nil))
}
