package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// Request is a request to a person, with the answer once there is one.
type Request struct {
	harness.Request
	// Queued marks a question that waits behind another. A person is asked one question
	// at a time, so its event is not emitted until it is the next one.
	Queued   bool
	Decision *harness.Decision
}

// Owner returns the run that asks.
func (r Request) Owner() runid.Key { return runid.NewKey(r.Tenant, r.RunID) }

func requestFields(r *Request) []any {
	return []any{asJSON{&r.Request}, &r.Queued, asJSON{&r.Decision}}
}

// Request returns a request of a run's tree.
func (r Reader) Request(ctx context.Context, key runid.Key, id string) (Request, error) {
	return one(ctx, r, requestFields, `SELECT body, queued, decision FROM requests WHERE root_key = $1 AND id = $2`, key.Root(), id)
}

// OpenRequests returns the unanswered requests of a run's tree, oldest first.
func (r Reader) OpenRequests(ctx context.Context, key runid.Key) ([]Request, error) {
	return all(ctx, r, requestFields,
		`SELECT body, queued, decision FROM requests WHERE root_key = $1 AND decision IS NULL ORDER BY seq, id`, key.Root())
}

var requestEvents = map[harness.RequestKind]struct{ opened, decided harness.EventType }{
	harness.ApprovalRequest: {harness.ApprovalRequested, harness.ApprovalDecided},
	harness.EffectRequest:   {harness.EffectUnknown, harness.EffectResolved},
	// A question's answer is an input, and has that input's events.
	harness.QuestionRequest: {opened: harness.InputRequested},
}

// OpenRequest stores a request of the transaction's run, and emits its event. For a
// question, the event waits until the earlier questions have been answered.
func (tx *RunTx) OpenRequest(ctx context.Context, request harness.Request) error {
	question := request.Kind == harness.QuestionRequest
	if err := tx.exec(ctx, `INSERT INTO requests VALUES ($1, $2, $3, $4, $5, NULL)`,
		tx.Run.Key.Root(), request.ID, tx.lastSeq, question, asJSON{request}); err != nil {
		return err
	}
	if question {
		return tx.NextQuestion(ctx)
	}
	return tx.Emit(ctx, requestEvents[request.Kind].opened, request)
}

// NextQuestion emits the event of the tree's oldest queued question, unless another
// question is still waiting for its answer.
func (tx *RunTx) NextQuestion(ctx context.Context) error {
	questions, err := tx.OpenRequests(ctx, tx.Run.Key)
	questions = slices.DeleteFunc(questions, func(r Request) bool { return r.Kind != harness.QuestionRequest })
	if err != nil || len(questions) == 0 || slices.ContainsFunc(questions, func(r Request) bool { return !r.Queued }) {
		return err
	}
	next := questions[0]
	if err := tx.exec(ctx, `UPDATE requests SET queued = FALSE WHERE root_key = $1 AND id = $2`, tx.Run.Key.Root(), next.ID); err != nil {
		return err
	}
	return tx.emitFor(ctx, next.Owner(), requestEvents[next.Kind].opened, next.Request)
}

// Decide stores the answer to an open request of the tree. It also emits an event,
// unless the request is a question.
func (tx *RunTx) Decide(ctx context.Context, request Request, decision harness.Decision) error {
	decision.ID, decision.Tool, decision.At = request.ID, request.Tool, Now()
	if err := tx.putDecision(ctx, request.ID, storedDecision{Decision: decision}); err != nil {
		return err
	}
	if id := tx.Run.Identity; decision.Approved && decision.ForSession {
		if err := tx.exec(ctx, `INSERT INTO allowances VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
			id.Tenant, id.User, id.Session, scopeHash(request.Scope)); err != nil {
			return err
		}
	}
	kind := requestEvents[request.Kind].decided
	if kind == "" {
		return nil
	}
	if !decision.Edited {
		decision.Arguments = request.Arguments
	}
	return tx.emitFor(ctx, request.Owner(), kind, decision)
}

// Revoke turns the answer to a request into a denial, and emits no event. If the answer
// also approved such calls for the rest of the session, that approval stays.
func (tx *RunTx) Revoke(ctx context.Context, id, reason string) error {
	request, err := tx.Request(ctx, tx.Run.Key, id)
	if err != nil || request.Decision == nil {
		return err
	}
	denial := storedDecision{Decision: *request.Decision, Revoked: request.Decision}
	denial.Approved, denial.Reason = false, reason
	return tx.putDecision(ctx, id, denial)
}

// RecordDecision keeps, for the record only, a decision about a request that was never opened or
// has been withdrawn.
func (tx *RunTx) RecordDecision(ctx context.Context, request harness.Request, decision harness.Decision) error {
	return tx.exec(ctx, `INSERT INTO requests VALUES ($1, $2, $3, FALSE, $4, $5)`,
		tx.Run.Key.Root(), request.ID+"/record", tx.lastSeq, asJSON{request}, asJSON{decision})
}

// storedDecision is the decision that holds now. If it has replaced a person's, Revoked is theirs.
type storedDecision struct {
	harness.Decision
	Revoked *harness.Decision `json:"revoked,omitempty"`
}

func (d *storedDecision) asMade() *harness.Decision {
	if d == nil {
		return nil
	}
	return cmp.Or(d.Revoked, &d.Decision)
}

func (tx *RunTx) putDecision(ctx context.Context, id string, decision storedDecision) error {
	return tx.exec(ctx, `UPDATE requests SET decision = $3 WHERE root_key = $1 AND id = $2`, tx.Run.Key.Root(), id, asJSON{decision})
}

// Allowed reports whether a person allowed calls of this scope for the session.
func (r Reader) Allowed(ctx context.Context, id harness.Identity, scope string) (bool, error) {
	return one(ctx, r, plainColumn[bool], `SELECT EXISTS (SELECT 1 FROM allowances
		WHERE tenant = $1 AND user_id = $2 AND session = $3 AND scope = $4)`, id.Tenant, id.User, id.Session, scopeHash(scope))
}

// scopeHash shortens a scope, which can hold a whole command and so be too long for an
// index.
func scopeHash(scope string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(scope))) }
