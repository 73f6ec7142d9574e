package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

// prune is the workflow that removes old runs. It makes few attempts, because the next
// scheduled execution removes whatever this one leaves.
func prune(ctx workflow.Context) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: "remove old runs", StartToCloseTimeout: time.Hour, HeartbeatTimeout: 30 * time.Second,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: 10 * time.Second, MaximumAttempts: 3},
	})
	return workflow.ExecuteActivity(ctx, wire.PruneActivity).Get(ctx, nil)
}
