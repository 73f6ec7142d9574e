package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// contains returns the condition that a JSON column holds the bytes of a parameter. It narrows a
// query cheaply, and the caller must still decode the column to be sure.
func (s *Store) contains(column, parameter string) string {
	if s.IsShared() {
		return fmt.Sprintf("position(CAST(%s AS BYTEA) IN %s) > 0", parameter, column)
	}
	return fmt.Sprintf("instr(%s, %s) > 0", column, parameter)
}

func inJSON(user string) []byte { return []byte(strconv.Quote(user)) }

// TitledRequest is a request, with what a list says about its root run.
type TitledRequest struct {
	Request
	Title string
	// Reviewers are those of the root run. They are read only for somebody else's request.
	Reviewers []string
}

// concerns reports whether a user owns the request's run, reviews it, or is named as an approver.
func (r TitledRequest) concerns(user string) bool {
	return user == "" || user == r.User || slices.Contains(r.Reviewers, user) || slices.Contains(r.Approvers, user)
}

// requestsOf returns the requests that meet a condition and concern a user, or with no user all
// those of the tenant. The condition's parameters start at $4.
func (s *Store) requestsOf(ctx context.Context, who harness.Identity, condition string, args ...any) ([]TitledRequest, error) {
	type row struct {
		TitledRequest
		spec     Spec
		decision *storedDecision
	}
	rows, err := all(ctx, s.Reader, func(r *row) []any {
		return []any{asJSON{&r.Request.Request}, asJSON{&r.decision}, &r.Title, asJSON{&r.spec}}
	}, `SELECT requests.body, decision, title, spec.body FROM requests
		CROSS JOIN runs
		LEFT JOIN records AS spec ON $2 NOT IN ('', user_id) AND spec.run_key = runs.key AND spec.name = 'spec'
		WHERE runs.key = requests.root_key AND tenant = $1 AND `+condition+`
		AND ($2 IN ('', user_id) OR `+s.contains("spec.body", "$3")+` OR `+s.contains("requests.body", "$3")+`)`,
		append([]any{who.Tenant, who.User, inJSON(who.User)}, args...)...)
	var requests []TitledRequest
	for _, r := range rows {
		if r.Reviewers, r.Decision = r.spec.Reviewers, r.decision.asMade(); r.concerns(who.User) {
			requests = append(requests, r.TitledRequest)
		}
	}
	return requests, err
}

// WaitingRequests returns the requests that wait for a person and concern a user, in no order.
func (s *Store) WaitingRequests(ctx context.Context, who harness.Identity) ([]TitledRequest, error) {
	return s.requestsOf(ctx, who, `decision IS NULL AND NOT queued AND finished_at = 0`)
}

// DecidedRequests returns the answered requests of a tree that concern a user, in no order. Each
// has its decision as it was made, even if that was revoked later.
func (s *Store) DecidedRequests(ctx context.Context, who harness.Identity, root runid.Key) ([]TitledRequest, error) {
	return s.requestsOf(ctx, who, `decision IS NOT NULL AND requests.root_key = $4`, root)
}

// DecidedTrees returns the next trees of a tenant that have an answered request, in the order of their keys.
func (r Reader) DecidedTrees(ctx context.Context, tenant string, after runid.Key, limit int) ([]runid.Key, error) {
	return all(ctx, r, plainColumn[runid.Key], `SELECT key FROM runs WHERE tenant = $1 AND parent_key = '' AND key > $2
		AND EXISTS (SELECT 1 FROM requests WHERE requests.root_key = runs.key AND decision IS NOT NULL) ORDER BY key LIMIT $3`, tenant, after, limit)
}

// IsApprover reports whether any request of a run's tree has named a user as an approver.
func (s *Store) IsApprover(ctx context.Context, key runid.Key, user string) (bool, error) {
	requests, err := all(ctx, s.Reader, jsonColumn[harness.Request],
		`SELECT body FROM requests WHERE root_key = $1 AND `+s.contains("body", "$2"), key.Root(), inJSON(user))
	return slices.ContainsFunc(requests, func(request harness.Request) bool { return slices.Contains(request.Approvers, user) }), err
}

// TitledPause is a pause, with what a list says about its root run.
type TitledPause struct {
	Root        runid.Key
	User, Title string
	Pause       harness.Pause
}

// Pauses returns the pauses in a user's unfinished runs, or with no user in the tenant's, oldest first.
func (r Reader) Pauses(ctx context.Context, who harness.Identity) ([]TitledPause, error) {
	return all(ctx, r, func(p *TitledPause) []any { return []any{&p.Root, &p.User, &p.Title, asJSON{&p.Pause}} },
		`SELECT root.key, root.user_id, root.title, pause FROM pauses CROSS JOIN runs AS root CROSS JOIN runs AS paused
		WHERE root.key = pauses.root_key AND paused.key = run_key AND paused.finished_at = 0 AND root.finished_at = 0
		AND root.tenant = $1 AND $2 IN ('', root.user_id) ORDER BY since`, who.Tenant, who.User)
}

// EndedWithUnknownEffects returns a tenant's graphs, plans and teams that have ended with an unknown
// effect and have not been continued.
func (r Reader) EndedWithUnknownEffects(ctx context.Context, tenant string) ([]runid.Key, error) {
	return all(ctx, r, plainColumn[runid.Key], `SELECT DISTINCT root.key FROM effects CROSS JOIN runs AS owner CROSS JOIN runs AS root
		WHERE state = 'unknown' AND owner.key = effects.owner AND root.key = owner.root_key
		AND root.tenant = $1 AND root.finished_at > 0 AND root.status <> $2
		AND EXISTS (SELECT 1 FROM records WHERE run_key = root.key AND name = $3)
		AND NOT EXISTS (SELECT 1 FROM records WHERE run_key = root.key AND name = $4)`,
		tenant, harness.Completed, string(GraphRecord), string(ContinuedRecord))
}
