package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

// workspaceWorkerTimeout is how long a file task waits for a worker that holds its workspace.
const workspaceWorkerTimeout = time.Minute

// doFileTask is the workflow behind a diff, an undo, a merge and the like. Being a workflow, it
// runs to its end whatever happens to the client or the worker.
func doFileTask(ctx workflow.Context, task wire.FileTask) error {
	options := workflow.ActivityOptions{
		Summary: string(task.Action), StartToCloseTimeout: time.Hour, HeartbeatTimeout: firstHeartbeatTimeout, RetryPolicy: &retryForever,
	}
	for {
		var queue string
		err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), wire.FilesActivity, task).Get(ctx, &queue)
		if err != nil || queue == "" {
			return err
		}
		options.TaskQueue, options.ScheduleToStartTimeout = queue, workspaceWorkerTimeout
	}
}
