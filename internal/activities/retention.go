package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

const (
	retentionInterval = time.Hour
	scheduleRetry     = 10 * time.Second
)

// ScheduleSweeps creates the task queue's Schedule of sweeps, if the worker has a
// retention and there is none. It tries until it has, or ctx is done.
func (a *Activities) ScheduleSweeps(ctx context.Context, c client.Client) {
	if a.config.Retention == 0 {
		return
	}
	id := wire.SweepSchedule(a.config.TaskQueue)
	options := client.ScheduleOptions{
		ID: id, TriggerImmediately: true,
		Spec:   client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: retentionInterval}}},
		Action: &client.ScheduleWorkflowAction{ID: id, Workflow: wire.SweepWorkflow, TaskQueue: a.config.TaskQueue},
		// A local host that has been down makes up for one sweep, when it wakes.
		CatchupWindow: retentionInterval,
	}
	for {
		_, err := c.ScheduleClient().Create(ctx, options)
		if err == nil || errors.Is(err, temporal.ErrScheduleAlreadyRunning) || ctx.Err() != nil {
			return
		}
		a.config.Logger.Warn("could not schedule the removal of old runs", zap.Error(err))
		select {
		case <-time.After(scheduleRetry):
		case <-ctx.Done():
		}
	}
}

// prune does nothing on a worker with no retention, so a Schedule that outlives
// the setting is harmless.
func (a *Activities) prune(ctx context.Context) (store.Pruned, error) {
	if a.config.Retention == 0 {
		return store.Pruned{}, nil
	}
	ctx, stop := a.heartbeat(ctx)
	defer stop()
	pruned, err := a.store.Prune(ctx, store.Pruning{Before: store.Now().Add(-a.config.Retention)})
	if pruned != (store.Pruned{Kept: pruned.Kept}) {
		a.config.Logger.Info("removed old runs", zap.Any("removed", pruned))
	}
	return pruned, err
}
