package store

import (
	"context"
	"time"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// Schedule is what a Temporal Schedule starts, and when. Temporal holds only the times and the
// schedule's name, so the task stays out of its history.
type Schedule struct {
	ID string `json:"id"`
	// Owner has a session only if all the runs share one.
	Owner    harness.Identity `json:"owner"`
	Cron     string           `json:"cron"`
	TimeZone string           `json:"time_zone"`
	Overlap  string           `json:"overlap"`
	Missed   string           `json:"missed"`

	Spec  Spec         `json:"spec"`
	Graph *graph.Graph `json:"graph,omitempty"`
}

// Schedule returns one of a tenant's schedules.
func (r Reader) Schedule(ctx context.Context, tenant, id string) (Schedule, error) {
	return one(ctx, r, jsonColumn[Schedule], `SELECT body FROM schedules WHERE tenant = $1 AND id = $2`, tenant, id)
}

// Schedules returns a user's schedules, or with no user the tenant's, in the order of their IDs.
func (r Reader) Schedules(ctx context.Context, who harness.Identity) ([]Schedule, error) {
	return all(ctx, r, jsonColumn[Schedule], `SELECT body FROM schedules WHERE tenant = $1 AND $2 IN ('', user_id) ORDER BY id`, who.Tenant, who.User)
}

// PutSchedule stores a schedule. It returns [ErrExists] if another user has one with the same ID.
func (s *Store) PutSchedule(ctx context.Context, schedule Schedule) error {
	return s.Update(ctx, func(tx *Tx) error {
		stored, err := tx.changed(ctx, `INSERT INTO schedules VALUES ($1, $2, $3, $4)
			ON CONFLICT (tenant, id) DO UPDATE SET body = excluded.body WHERE schedules.user_id = excluded.user_id`,
			schedule.Owner.Tenant, schedule.ID, schedule.Owner.User, asJSON{schedule})
		if err == nil && !stored {
			return ErrExists
		}
		return err
	})
}

// DeleteSchedule removes a schedule, and leaves its runs.
func (s *Store) DeleteSchedule(ctx context.Context, tenant, id string) error {
	return s.Update(ctx, func(tx *Tx) error {
		return tx.exec(ctx, `DELETE FROM schedules WHERE tenant = $1 AND id = $2`, tenant, id)
	})
}

// Occurrence is one of a schedule's times.
type Occurrence struct {
	ScheduleID string
	At         time.Time
}

func (tx *Tx) putOccurrence(ctx context.Context, key runid.Key, o Occurrence) error {
	return tx.exec(ctx, `INSERT INTO scheduled_runs VALUES ($1, $2, $3, $4, FALSE)`, key, key.Tenant(), o.ScheduleID, asMicros{&o.At})
}

// ScheduledRun is a run that a schedule has started.
type ScheduledRun struct {
	Listed
	Occurrence
}

func (r Reader) scheduledRuns(ctx context.Context, who harness.Identity, rest string, args ...any) ([]ScheduledRun, error) {
	return all(ctx, r, func(s *ScheduledRun) []any {
		return append(runFields(&s.Run), &s.Waiting, &s.ScheduleID, asMicros{&s.At})
	},
		`SELECT `+runColumns+`, `+hasOpenRequest+`, schedule_id, scheduled_at
		FROM (SELECT root_key AS run_key, schedule_id, scheduled_at, awaits_review FROM scheduled_runs WHERE tenant = $1) AS scheduled
		CROSS JOIN runs WHERE runs.key = run_key AND $2 IN ('', user_id) AND `+rest, append([]any{who.Tenant, who.User}, args...)...)
}

// LastScheduledRuns returns the latest runs of a user's schedule, newest first.
func (r Reader) LastScheduledRuns(ctx context.Context, who harness.Identity, id string, limit int) ([]ScheduledRun, error) {
	return r.scheduledRuns(ctx, who, `schedule_id = $3 ORDER BY scheduled_at DESC LIMIT $4`, id, limit)
}

// RunsToReview returns the scheduled runs of a user, or with no user the tenant's, whose work
// has been neither merged nor discarded.
func (r Reader) RunsToReview(ctx context.Context, who harness.Identity) ([]ScheduledRun, error) {
	return r.scheduledRuns(ctx, who, `awaits_review`)
}

// SetAwaitsReview records whether the work of the transaction's run waits to be merged or
// discarded. It does nothing unless a schedule has started the run.
func (tx *RunTx) SetAwaitsReview(ctx context.Context, awaits bool) error {
	return tx.exec(ctx, `UPDATE scheduled_runs SET awaits_review = $2 WHERE root_key = $1`, tx.Run.Key, awaits)
}
