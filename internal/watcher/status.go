package watcher

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/watch"
)

// Status builds the status of a stored watch, without its log.
func (e *Engine) Status(ctx context.Context, w store.Watch) (watch.Status, error) {
	now, rules := e.Now(), w.Spec.Rules
	status := watch.Status{
		ID: w.Key.ID(), Version: w.Spec.Version, Tenant: w.Owner.Tenant, User: w.Owner.User, State: w.State,
		Source: w.Spec.Source.Label, Notify: w.Spec.Notify.Label, TimeZone: rules.TimeZone, ScheduleID: string(w.Key),
		Cursor: w.Cursor, LastPoll: w.PolledAt, Backlog: w.Backlog, SubscribedUntil: w.SubscribedUntil,
		Pending: w.Pending(), SendsToday: w.Sends.On(rules.Day(now)), MaxPerDay: rules.MaxPerDay, UrgentToday: w.UrgentSends.On(rules.Day(now)),
		Problems: append([]watch.Problem{}, w.Problems...),
	}
	state, err := effectState(ctx, e.Store, w.Digest)
	if err != nil {
		return status, err
	}
	if w.Digest != nil {
		status.Digest = w.Digest.ID
		if w.Digest.Triage {
			status.TriageRun = store.TriageRunID(w.Key.ID(), w.Digest.ID)
		}
	}
	if w.Judging != nil && status.TriageRun == "" {
		status.TriageRun = store.TriageRunID(w.Key.ID(), w.Judging.ID)
	}
	switch {
	case w.Pending() == 0:
	case state == store.Unknown:
		status.Hold = watch.HoldUnknown
	case w.State == watch.Paused:
		status.Hold = watch.HoldPaused
	case status.TriageRun != "":
		status.Hold = watch.HoldTriage
	default:
		status.NextDelivery, status.Hold = nextDelivery(w, now, false)
	}

	// A missed poll leaves no record, so infer it from the time since the last one.
	last := slices.MaxFunc([]time.Time{w.AwakeAt, w.PolledAt}, time.Time.Compare)
	failing := slices.ContainsFunc(w.Problems, func(p watch.Problem) bool { return p.Part == PartSource || p.Part == PartSchedule })
	if w.State == watch.Active && !failing && now.Sub(last) > 2*rules.PollInterval+time.Minute {
		status.Problems = append(status.Problems, watch.Problem{Part: PartSchedule, Since: last.Add(rules.PollInterval),
			Message: fmt.Sprintf("no poll has run for %s: keep a worker on task queue %s running, or add the watch again to repair its Schedule",
				now.Sub(last).Round(time.Minute), w.Spec.TaskQueue)})
	}
	return status, nil
}
