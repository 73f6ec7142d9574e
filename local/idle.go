package local

import (
	"context"
	"fmt"
	"os"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

const housekeepingInterval = 30 * time.Second

// supervise runs the host's periodic checks: it trims the log, and shuts the gate if
// the home has been deleted or the host is idle. When the gate shuts, for any reason,
// supervise closes the host.
func (h *Host) supervise(temporal client.Client, o Options) {
	idleTimeout, interval := o.IdleTimeout, housekeepingInterval
	if idleTimeout == 0 && o.Background {
		idleTimeout = backgroundIdleTimeout
	}
	if idleTimeout > 0 {
		interval = min(interval, max(idleTimeout/4, 50*time.Millisecond))
	}
	gate := h.claim.Gate
	gate.Use() // The time taken to start does not count as idle time.
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-gate.Done():
			h.log.Info("local host stopping")
			_ = h.Close() // The program gets the same error from its own call to Close.
			return
		case <-ticker.C:
		}
		if h.claim.Lost() {
			h.log.Warn("the local host's home is gone", zap.String("home", h.state.Home))
			gate.Shut()
			continue
		}
		if o.Background {
			if err := localhost.TrimLog(h.state.Home); err != nil {
				h.log.Warn("cannot trim the log", zap.Error(err))
			}
		}
		if idleTimeout <= 0 {
			continue
		}
		switch busy, err := hasWork(temporal, time.Now().Add(-idleTimeout)); {
		case err != nil:
			h.log.Warn("cannot tell whether the local host is idle", zap.Error(err))
		case !busy && !hasNotices(h.state.Home) && gate.ShutIfIdle(idleTimeout):
			h.log.Info("local host is idle", zap.Duration("for", idleTimeout))
		}
	}
}

// hasWork reports whether any workflow has been open since the given time, or an
// unpaused Schedule may start one. The scheduled clean-up of old runs does not count,
// because it can wait until the host next starts.
func hasWork(temporal client.Client, since time.Time) (bool, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	workflows, err := temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		PageSize: 1, // Listing one is cheaper than counting, which reads every open run.
		Query: fmt.Sprintf("WorkflowType != '%s' AND (ExecutionStatus = 'Running' OR CloseTime > '%s')",
			wire.PruneWorkflow, since.UTC().Format(time.RFC3339Nano)),
	})
	if err != nil || len(workflows.GetExecutions()) > 0 {
		return true, err
	}
	schedules, err := temporal.ScheduleClient().List(ctx, client.ScheduleListOptions{})
	if err != nil {
		return true, err
	}
	for schedules.HasNext() {
		if schedule, err := schedules.Next(); err != nil || !schedule.Paused && !wire.IsPruneSchedule(schedule.ID) {
			return true, err
		}
	}
	return false, nil
}

// hasNotices reports whether the home's store has a notice to send, as after quiet hours. One that
// has long been due does not count, because its destination has been removed from the settings.
func hasNotices(home string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if _, err := os.Stat(localhost.StorePath(home)); err != nil {
		return false
	}
	s, err := store.Open(ctx, localhost.StorePath(home))
	if err != nil {
		return false // Then no worker can send any.
	}
	defer s.Close()
	waiting, _ := s.HasNoticeAfter(ctx, time.Now().Add(-time.Hour))
	return waiting
}

// activityCounter is a worker interceptor that passes every activity through the host's
// [host.Gate].
type activityCounter struct {
	interceptor.InterceptorBase
	gate *localhost.Gate
}

func (c *activityCounter) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &countedActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, c.gate}
}

type countedActivity struct {
	interceptor.ActivityInboundInterceptorBase
	gate *localhost.Gate
}

func (a *countedActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if !a.gate.Enter() {
		// The host is stopping. Wait for the worker to stop before failing, or Temporal
		// would send the retries to this same worker and use them up.
		select {
		case <-activity.GetWorkerStopChannel(ctx):
		case <-ctx.Done():
		}
		return nil, fmt.Errorf("the activity did not start: %w", worker.ErrWorkerShutdown)
	}
	defer a.gate.Leave()
	return a.Next.ExecuteActivity(ctx, in)
}
