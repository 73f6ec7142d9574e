package watcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// SyncSchedule makes a watch's Temporal Schedule match the stored watch. It reads
// the watch again after each change, and repeats until the watch stays the same,
// so a concurrent update cannot leave the Schedule out of date.
func (e *Engine) SyncSchedule(ctx context.Context, schedules client.ScheduleClient, key wire.WatchKey) error {
	for applied := (store.Watch{}); ; {
		w, err := store.OrZero(e.Store.Watch(ctx, key))
		if err != nil || w.State == applied.State && w.Spec.Version == applied.Spec.Version && w.AddedAt.Equal(applied.AddedAt) {
			return err
		}
		if err := SetSchedule(ctx, schedules, w); err != nil {
			return err
		}
		applied = w
	}
}

// SetSchedule creates, updates or deletes the Temporal Schedule of w, to match its
// state and poll interval.
func SetSchedule(ctx context.Context, schedules client.ScheduleClient, w store.Watch) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("set the Schedule of watch %s: %w", w.Key.ID(), err)
		}
	}()
	handle := schedules.GetHandle(ctx, string(w.Key))
	if w.State == watch.Deleted {
		err := handle.Delete(ctx)
		if _, absent := errors.AsType[*serviceerror.NotFound](err); absent {
			return nil
		}
		return err
	}

	// The offset spreads out the watches, so that they do not all poll in the same
	// second.
	every := w.Spec.Rules.PollInterval.Round(time.Second)
	offset := time.Duration(w.AddedAt.Unix()%int64(every.Seconds())) * time.Second
	options := client.ScheduleOptions{
		ID:   string(w.Key),
		Spec: client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: every, Offset: offset}}},
		Action: &client.ScheduleWorkflowAction{
			ID: w.Key.Workflow("poll"), Workflow: wire.WakeWorkflow, TaskQueue: w.Spec.TaskQueue, StaticSummary: "Belay watch: a scheduled poll",
			Args: []any{wire.WatchWake{Watch: w.Key, Cause: wire.BySchedule}},
		},
		Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP,
		// After an outage, one poll is enough to make up for all the missed ones.
		CatchupWindow: max(every, 10*time.Second),
		Paused:        w.State == watch.Paused,
	}
	if _, err := schedules.Create(ctx, options); !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return err
	}
	return handle.Update(ctx, client.ScheduleUpdateOptions{DoUpdate: func(client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
		return &client.ScheduleUpdate{Schedule: &client.Schedule{
			Spec: &options.Spec, Action: options.Action, State: &client.ScheduleState{Paused: options.Paused},
			Policy: &client.SchedulePolicies{Overlap: options.Overlap, CatchupWindow: options.CatchupWindow},
		}}, nil
	}})
}

// CheckSchedule records as a problem that somebody has deleted or paused the Schedule of an active
// watch in Temporal, or clears that problem.
func (e *Engine) CheckSchedule(ctx context.Context, schedules client.ScheduleClient, w store.Watch) error {
	if w.State != watch.Active {
		return nil
	}
	var problem error
	described, err := schedules.GetHandle(ctx, string(w.Key)).Describe(ctx)
	switch _, absent := errors.AsType[*serviceerror.NotFound](err); {
	case absent:
		problem = errors.New("its Schedule has been deleted in Temporal, so it does not poll: add the watch again")
	case err != nil:
		return err
	case described.Schedule.State.Paused:
		problem = errors.New("its Schedule has been paused in Temporal, so it does not poll: add the watch again")
	}
	if (problem != nil) == slices.ContainsFunc(w.Problems, func(p watch.Problem) bool { return p.Part == PartSchedule }) {
		return nil
	}
	return e.Store.UpdateWatch(ctx, w.Key, func(tx *store.WatchTx) error {
		if tx.W.State == watch.Active && tx.W.AwakeAt.Equal(w.AwakeAt) {
			e.setProblem(&tx.W, PartSchedule, problem)
		}
		return nil
	})
}
