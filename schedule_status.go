package belay

import (
	"cmp"
	"context"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/config/timezone"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

const (
	shownNextTimes = 5
	shownLastRuns  = 10
)

// ScheduleStatus is the current state of a schedule. The fields without a comment are those of its
// [ScheduleDefinition].
type ScheduleStatus struct {
	ID   string `json:"id"`
	User string `json:"user"`
	// State is "active", "paused", or "missing" if its Temporal Schedule has been deleted.
	State    string `json:"state"`
	Cron     string `json:"cron"`
	TimeZone string `json:"time_zone"`
	Overlap  string `json:"overlap"`
	Missed   string `json:"missed"`
	// Title is the start of the task, on one line.
	Title     string `json:"title"`
	Harness   string `json:"harness"`
	Workspace string `json:"workspace,omitempty"`
	// NextTimes lists the next five times, in the schedule's zone. It is empty unless the schedule is active.
	NextTimes []time.Time `json:"next_times"`
	// LastRuns lists the last ten runs that are still kept, newest first.
	LastRuns []ScheduledRun `json:"last_runs"`
	// SkippedForOverlap and SkippedAsMissed count the times that have given no run.
	SkippedForOverlap int `json:"skipped_for_overlap"`
	SkippedAsMissed   int `json:"skipped_as_missed"`
}

// ScheduledRun is a run that a schedule has started.
type ScheduledRun struct {
	Summary
	ScheduledAt time.Time `json:"scheduled_at"`
	// Reason and Cost are those of its result. Answer is the start of its text or its error, on one line.
	Reason string        `json:"reason,omitempty"`
	Cost   budgets.Money `json:"cost"`
	Answer string        `json:"answer,omitempty"`
}

// Schedules returns the status of each of the user's schedules, or of every schedule in the tenant
// if the client has no user, in the order of their IDs.
func (c *Client) Schedules(ctx context.Context) ([]ScheduleStatus, error) {
	if err := checkID("tenant", c.tenant); err != nil {
		return nil, err
	}
	rows, err := c.store.Schedules(ctx, c.who())
	if err != nil {
		return nil, err
	}
	statuses := make([]ScheduleStatus, len(rows))
	for i, row := range rows {
		s := &Schedule{c, wire.ScheduleKey{Tenant: c.tenant, ID: row.ID}}
		if statuses[i], err = s.status(ctx, row); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

// Status returns the schedule's next times, which it gets from Temporal, and its last runs.
func (s *Schedule) Status(ctx context.Context) (ScheduleStatus, error) {
	row, err := s.load(ctx)
	if err != nil {
		return ScheduleStatus{}, err
	}
	return s.status(ctx, row)
}

func (s *Schedule) status(ctx context.Context, row store.Schedule) (ScheduleStatus, error) {
	status := ScheduleStatus{
		ID: row.ID, User: row.Owner.User, State: "active", Cron: row.Cron, TimeZone: row.TimeZone, Overlap: row.Overlap, Missed: row.Missed,
		Title: clip.Line(row.Spec.Task(), 200), Harness: row.Spec.Harness, Workspace: row.Spec.Workspace, NextTimes: []time.Time{},
	}
	zone, err := timezone.Load(row.TimeZone)
	if err != nil {
		return status, err
	}
	if status.LastRuns, err = s.lastRuns(ctx, zone); err != nil {
		return status, err
	}
	if err := s.client.checkTemporal(ctx); err != nil {
		return status, err
	}
	described, err := s.handle(ctx).Describe(ctx)
	if workflowGone(err) {
		status.State = "missing"
		return status, nil
	} else if err != nil {
		return status, err
	}
	info := described.Info
	status.SkippedForOverlap, status.SkippedAsMissed = info.NumActionsSkippedOverlap, info.NumActionsMissedCatchupWindow
	if described.Schedule.State.Paused {
		status.State = "paused"
		return status, nil
	}
	for _, next := range info.NextActionTimes[:min(len(info.NextActionTimes), shownNextTimes)] {
		status.NextTimes = append(status.NextTimes, next.In(zone))
	}
	return status, nil
}

func (s *Schedule) lastRuns(ctx context.Context, zone *time.Location) ([]ScheduledRun, error) {
	c := s.client
	rows, err := c.store.LastScheduledRuns(ctx, c.who(), s.ID(), shownLastRuns)
	if err != nil {
		return nil, err
	}
	runs := make([]ScheduledRun, len(rows))
	for i, row := range rows {
		summary, err := c.summarize(ctx, row.Run, row.Waiting)
		if err != nil {
			return nil, err
		}
		result, err := store.OrZero(store.ResultRecord.Get(ctx, c.store.Reader, row.Key))
		if err != nil {
			return nil, err
		}
		runs[i] = ScheduledRun{
			Summary: summary, ScheduledAt: row.At.In(zone),
			Reason: result.Reason, Cost: result.Budget.Cost.Used, Answer: clip.Line(cmp.Or(result.Error, result.Text), 200),
		}
	}
	return runs, nil
}
