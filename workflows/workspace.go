package workflows

import (
	"errors"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

// usesWorkspace reports whether an activity is sent straight to the workers that hold
// the run's workspace. Any other activity starts on the run's own task queue, and
// returns a [wire.Wait] if it has to move.
func usesWorkspace(activity string) bool {
	return activity == wire.CallTool || activity == wire.EndTurn
}

// onWorkspaceQueue changes the options to send an activity to the workspace's task
// queue. The activity times out if no worker starts it, so that the run can show that
// it is waiting for one.
func (e *execution) onWorkspaceQueue(options workflow.ActivityOptions) workflow.ActivityOptions {
	options.TaskQueue, options.ScheduleToStartTimeout = e.state.WorkspaceQueue, options.HeartbeatTimeout
	return options
}

func noWorkerStarted(err error) bool {
	timeout, ok := errors.AsType[*temporal.TimeoutError](err)
	return ok && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START
}

// awaitWorkspaceWorker waits until a worker on the workspace's task queue has a free
// slot. It schedules one empty activity that may stay queued for ever, so the history
// does not grow however long the wait is.
func (e *execution) awaitWorkspaceWorker(ctx workflow.Context, options workflow.ActivityOptions) error {
	e.waitingForWorker++
	e.updateUI(ctx)
	defer func() {
		e.waitingForWorker--
		e.updateUI(ctx)
	}()
	options.ScheduleToStartTimeout, options.Summary = 0, "waiting for the worker that holds the workspace"
	pingCtx := workflow.WithActivityOptions(ctx, options)
	return asEnding(workflow.ExecuteActivity(pingCtx, wire.Ping, wire.StepInput[struct{}]{}).Get(pingCtx, nil))
}
