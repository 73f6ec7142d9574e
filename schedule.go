package belay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// Schedule is a handle to a stored schedule. It does not need to be closed, and is safe for
// concurrent use.
type Schedule struct {
	client *Client
	key    wire.ScheduleKey
}

// AddSchedule has a Temporal Schedule start a run of the client's user at each of some times. If
// the schedule exists, it is replaced, and stays paused if it was. The request is stored whole,
// with its harness file and graph, so later edits to those files do not change it. If the
// schedule is refused, nothing changes and the error matches [ErrInvalid].
func (c *Client) AddSchedule(ctx context.Context, d ScheduleDefinition) (*Schedule, error) {
	d = d.withDefaults()
	if err := d.validate(); err != nil {
		return nil, invalid("schedule %.80s: %w", d.ID, err)
	}
	n, err := c.newRun(d.Run, store.NewRun{}, func(*store.Spec) {})
	if err != nil {
		return nil, err
	}
	if len(d.Run.Attachments) > 0 {
		return nil, invalid("a schedule's runs take no attachments")
	}
	if err := c.checkFolders(n.Spec); err != nil {
		return nil, invalid("%w", err)
	}
	environment, err := c.newEnvironment(ctx, d.Run, n)
	if err != nil {
		return nil, err
	}
	environment.Keys = nil // A schedule outlasts a key.
	if err := c.checkTemporal(ctx); err != nil {
		return nil, err
	}

	s := &Schedule{c, wire.ScheduleKey{Tenant: c.tenant, ID: d.ID}}
	row := store.Schedule{
		ID: d.ID, Owner: harness.Identity{Tenant: c.tenant, User: n.Identity.User, Session: d.Run.Session},
		Cron: d.Cron, TimeZone: d.TimeZone, Overlap: d.Overlap, Missed: d.Missed, Spec: n.Spec, Graph: n.Graph,
	}
	earlier, err := store.OrZero(c.store.Schedule(ctx, c.tenant, d.ID))
	if err != nil {
		return nil, err
	}
	if c.user == "" && earlier.ID != "" {
		row.Owner.User = earlier.Owner.User // An operator's change leaves the schedule with its user.
	}
	// The store comes first, so that Temporal never reaches a time that has nothing to run.
	if err := c.store.PutSchedule(ctx, row); errors.Is(err, store.ErrExists) {
		return nil, invalid("the schedule ID %s is taken", d.ID)
	} else if err != nil {
		return nil, err
	}
	if err := s.setTimes(ctx, row); errors.Is(err, ErrInvalid) {
		return nil, errors.Join(err, s.restore(ctx, earlier))
	} else if err != nil {
		return nil, fmt.Errorf("schedule %s is stored, but Temporal may not have its times, so add it again: %w", d.ID, err)
	}
	return s, c.environments.Put(s.key.TemporalID(), environment)
}

// setTimes creates or updates the Temporal Schedule.
func (s *Schedule) setTimes(ctx context.Context, row store.Schedule) error {
	options := client.ScheduleOptions{
		ID:   s.key.TemporalID(),
		Spec: client.ScheduleSpec{CronExpressions: []string{row.Cron}, TimeZoneName: row.TimeZone},
		Action: &client.ScheduleWorkflowAction{
			ID: s.key.TemporalID(), Workflow: wire.ScheduledWorkflow, Args: []any{s.key}, TaskQueue: row.Spec.TaskQueue,
			StaticSummary: "Belay schedule: start a run and wait for it", Priority: fairShare(s.key.Tenant),
		},
		Overlap: overlapPolicies[row.Overlap], CatchupWindow: catchUpWindows[row.Missed],
	}
	_, err := s.client.temporal.ScheduleClient().Create(ctx, options)
	if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		err = s.handle(ctx).Update(ctx, client.ScheduleUpdateOptions{DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
			return &client.ScheduleUpdate{Schedule: &client.Schedule{
				Spec: &options.Spec, Action: options.Action, State: in.Description.Schedule.State,
				Policy: &client.SchedulePolicies{Overlap: options.Overlap, CatchupWindow: options.CatchupWindow},
			}}, nil
		}})
	}
	if refusal, ok := errors.AsType[*serviceerror.InvalidArgument](err); ok {
		return invalid("schedule %s: cron %q: %s", row.ID, row.Cron, refusal.Message)
	}
	return err
}

// restore puts back what the store held before a schedule was refused.
func (s *Schedule) restore(ctx context.Context, earlier store.Schedule) error {
	if earlier.ID == "" {
		return s.client.store.DeleteSchedule(ctx, s.key.Tenant, s.key.ID)
	}
	return s.client.store.PutSchedule(ctx, earlier)
}

func (s *Schedule) handle(ctx context.Context) client.ScheduleHandle {
	return s.client.temporal.ScheduleClient().GetHandle(ctx, s.key.TemporalID())
}

// Schedule returns the schedule with the given ID. If there is none, the error matches [ErrNotFound].
func (c *Client) Schedule(ctx context.Context, id string) (*Schedule, error) {
	s := &Schedule{c, wire.ScheduleKey{Tenant: c.tenant, ID: id}}
	if _, err := s.load(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// load returns the stored schedule, if it is the client's. Somebody else may have taken the ID of
// one that was deleted.
func (s *Schedule) load(ctx context.Context) (store.Schedule, error) {
	absent := notFound("there is no schedule %q", s.key.ID)
	if !runid.Valid(s.key.ID) || !runid.Valid(s.key.Tenant) {
		return store.Schedule{}, absent
	}
	row, err := s.client.store.Schedule(ctx, s.key.Tenant, s.key.ID)
	if user := s.client.user; errors.Is(err, store.ErrNotFound) || err == nil && user != "" && user != row.Owner.User {
		return store.Schedule{}, absent
	}
	return row, err
}

// ID returns the schedule's ID, which is unique within its tenant.
func (s *Schedule) ID() string { return s.key.ID }

// change calls f on the Temporal Schedule.
func (s *Schedule) change(ctx context.Context, f func(client.ScheduleHandle) error) error {
	if _, err := s.load(ctx); err != nil {
		return err
	}
	if err := s.client.checkTemporal(ctx); err != nil {
		return err
	}
	err := f(s.handle(ctx))
	if workflowGone(err) {
		return invalid("Temporal no longer has the times of schedule %s: add it again", s.ID())
	}
	return err
}

// Pause keeps the schedule from starting runs. Its current run goes on, and the times that pass
// meanwhile are not made up for.
func (s *Schedule) Pause(ctx context.Context) error {
	return s.change(ctx, func(h client.ScheduleHandle) error { return h.Pause(ctx, client.SchedulePauseOptions{}) })
}

// Resume undoes [Schedule.Pause].
func (s *Schedule) Resume(ctx context.Context) error {
	return s.change(ctx, func(h client.ScheduleHandle) error { return h.Unpause(ctx, client.ScheduleUnpauseOptions{}) })
}

// Delete removes the schedule. Its runs are kept, and one that has started goes on.
func (s *Schedule) Delete(ctx context.Context) error {
	return s.change(ctx, func(h client.ScheduleHandle) error {
		if err := h.Delete(ctx); err != nil && !workflowGone(err) {
			return err
		}
		if err := s.client.environments.Put(s.key.TemporalID(), environ.Run{}); err != nil {
			return err
		}
		return s.client.store.DeleteSchedule(ctx, s.key.Tenant, s.key.ID)
	})
}

// triggerTimeout is how long Trigger waits for its run to exist.
const triggerTimeout = 30 * time.Second

// Trigger starts a run now, even if the schedule is paused, and returns it. If the last run has not
// finished and the schedule's Overlap is "skip" or "queue", Trigger starts nothing, and the error
// matches [ErrInvalid].
func (s *Schedule) Trigger(ctx context.Context) (*Run, error) {
	status, err := s.Status(ctx)
	if err != nil {
		return nil, err
	}
	if len(status.LastRuns) > 0 && !status.LastRuns[0].Status.Finished() && (status.Overlap == "skip" || status.Overlap == "queue") {
		return nil, invalid("run %s of schedule %s has not finished: wait for it, or cancel it", status.LastRuns[0].ID, s.ID())
	}
	var after time.Time
	if len(status.LastRuns) > 0 {
		after = status.LastRuns[0].ScheduledAt
	}
	// A run is named after its second, so a second trigger within it would give the same run.
	time.Sleep(min(time.Until(after.Add(time.Second)), time.Second))
	var options client.ScheduleTriggerOptions
	if status.Overlap == "skip" {
		options.Overlap = overlapPolicies["queue"] // The last run's workflow may still be closing.
	}
	if err := s.change(ctx, func(h client.ScheduleHandle) error { return h.Trigger(ctx, options) }); err != nil {
		return nil, err
	}
	return s.awaitRunAfter(ctx, after)
}

func (s *Schedule) awaitRunAfter(ctx context.Context, after time.Time) (*Run, error) {
	for timeout := time.After(triggerTimeout); ; {
		last, err := s.client.store.LastScheduledRuns(ctx, s.client.who(), s.ID(), 1)
		if err != nil {
			return nil, err
		} else if len(last) > 0 && last[0].At.After(after) {
			return s.client.Run(ctx, last[0].Key.RunID())
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-timeout:
			return nil, fmt.Errorf("schedule %s is triggered, but its run has not started within %v: it starts when a worker and its session are free", s.ID(), triggerTimeout)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
