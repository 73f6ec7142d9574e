package store

import (
	"context"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// The queries in this file cover every tenant. They tell an operator what is held up.

// PausedRuns maps each reason to the unfinished root runs that have a step which is paused for it.
func (r Reader) PausedRuns(ctx context.Context) (map[string][]runid.Key, error) {
	steps, err := all(ctx, r, pausedStepFields, `SELECT pauses.root_key, step, pause FROM pauses JOIN runs ON runs.key = run_key
		WHERE finished_at = 0 ORDER BY pauses.root_key`)
	paused := map[string][]runid.Key{}
	for _, s := range steps {
		if runs := paused[s.Pause.Reason]; len(runs) == 0 || runs[len(runs)-1] != s.Run {
			paused[s.Pause.Reason] = append(runs, s.Run)
		}
	}
	return paused, err
}

// PendingRequests describes one tenant's approvals, questions and unknown effects that wait for a person.
type PendingRequests struct {
	Tenant string
	Count  int
	// Oldest is when the oldest was made.
	Oldest time.Time
}

// PendingRequests covers the unfinished runs of each tenant that has a pending request, with the
// longest wait first.
func (r Reader) PendingRequests(ctx context.Context) ([]PendingRequests, error) {
	// A request is stored with the number of the event before its own.
	return all(ctx, r, func(p *PendingRequests) []any { return []any{&p.Tenant, &p.Count, asMicros{&p.Oldest}} },
		`SELECT tenant, COUNT(*), MIN(events.time) AS oldest FROM requests
		JOIN runs ON runs.key = requests.root_key
		JOIN events ON events.root_key = requests.root_key AND events.seq = requests.seq + 1
		WHERE decision IS NULL AND NOT queued AND finished_at = 0 GROUP BY tenant ORDER BY oldest`)
}

// UnknownEffects returns the run of each effect that waits for a person to decide its outcome.
func (r Reader) UnknownEffects(ctx context.Context) (runs []runid.Key, _ error) {
	// An effect is also unknown if its run has gone on without asking. The state is written out so
	// that the query matches the partial index.
	requests, err := all(ctx, r, func(r *Request) []any { return []any{asJSON{&r.Request}} }, `SELECT body FROM requests WHERE decision IS NULL
		AND root_key IN (SELECT runs.root_key FROM effects JOIN runs ON runs.key = owner WHERE state = 'unknown' AND finished_at = 0)`)
	for _, request := range requests {
		if request.Kind == harness.EffectRequest {
			runs = append(runs, request.Owner())
		}
	}
	return runs, err
}

// RunsUnderQuota counts, for each user, the runs that hold a place among the runs at once.
func (r Reader) RunsUnderQuota(ctx context.Context) (map[harness.Identity]int, error) {
	owners, err := all(ctx, r, func(id *harness.Identity) []any { return []any{&id.Tenant, &id.User} },
		`SELECT quota_holds.tenant, quota_holds.user_id FROM quota_holds JOIN runs ON runs.key = quota_holds.root_key WHERE finished_at = 0`)
	counts := map[harness.Identity]int{}
	for _, owner := range owners {
		counts[owner]++
	}
	return counts, err
}
