package workflows

import (
	"errors"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

// usesWorkspace says which activities go straight to the workers that hold the
// workspace. Any other that turns out to need it asks to be moved.
func usesWorkspace(activity string) bool {
	return activity == wire.CallTool || activity == wire.EndTurn
}

// toHolder returns the options of an activity on the workspace's queue. One that
// no worker takes comes back, so that the run can say what it waits for.
func (r *Run) toHolder(options workflow.ActivityOptions) workflow.ActivityOptions {
	options.TaskQueue, options.ScheduleToStartTimeout = r.state.Queue, options.HeartbeatTimeout
	return options
}

func notTaken(err error) bool {
	timeout, ok := errors.AsType[*temporal.TimeoutError](err)
	return ok && timeout.TimeoutType() == enums.TIMEOUT_TYPE_SCHEDULE_TO_START
}

// awaitHolder waits, at no further cost in history, until the workspace's queue
// has a worker with a free slot.
func (r *Run) awaitHolder(options workflow.ActivityOptions) error {
	r.stranded++
	r.describe()
	defer func() {
		r.stranded--
		r.describe()
	}()
	options.ScheduleToStartTimeout, options.Summary = 0, "waiting for the worker that holds the workspace"
	ctx := workflow.WithActivityOptions(r.ctx, options)
	return asEnding(workflow.ExecuteActivity(ctx, wire.Ping, wire.StepInput[struct{}]{}).Get(ctx, nil))
}
