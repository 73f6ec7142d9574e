package step

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

// ByBelay is recorded as the decider of a request that no person answered.
const ByBelay = "belay"

// NewRequest drafts a request for a person's decision about a call. A question that
// belongs to no call takes the zero call.
func NewRequest(run store.Run, id string, kind harness.RequestKind, call store.Call) harness.Request {
	return harness.Request{
		ID: id, Kind: kind, RunID: run.Key.RunID(), Tenant: run.Identity.Tenant, User: run.Identity.User,
		CallID: call.ID, Tool: call.Name, Arguments: call.Arguments, Hash: CallHash(run, call), CreatedAt: store.Now(),
	}
}

// AwaitDecision returns a person's answer to a request. While there is none, it
// returns a [*wire.Wait], after opening the request if it is new. The workflow then
// waits without a worker, and schedules the step again when the answer has come.
func AwaitDecision(ctx context.Context, a *Attempt, draft harness.Request) (harness.Decision, error) {
	var request store.Request
	err := a.Update(ctx, func(tx *store.RunTx) (err error) {
		request, err = tx.Request(ctx, a.Run.Key, draft.ID)
		if errors.Is(err, store.ErrNotFound) {
			if err := tx.OpenRequest(ctx, draft); err != nil {
				return err
			}
			request, err = tx.Request(ctx, a.Run.Key, draft.ID)
			return err
		}
		if err == nil && request.Decision == nil && a.Expired && !request.ExpiresAt.IsZero() {
			request.Decision = &harness.Decision{By: ByBelay, Reason: "nobody answered before the request expired"}
			return tx.Decide(ctx, request, *request.Decision)
		}
		return err
	})
	if err != nil {
		return harness.Decision{}, err
	}
	if request.Decision != nil {
		return *request.Decision, nil
	}
	wait := &wire.Wait{
		Request: request.ID, Kind: request.Kind, Queued: request.Queued, Tool: request.Tool,
		Subject: a.Preview(clip.Line(cmp.Or(request.Question.Text, request.Summary), wire.MaxPreviewBytes)),
	}
	if !request.ExpiresAt.IsZero() {
		wait.Timeout = max(time.Until(request.ExpiresAt), time.Millisecond)
	}
	return harness.Decision{}, wait
}

// Ask returns the user's reply to a question that the step itself asks. It waits as
// [AwaitDecision] does.
func Ask(ctx context.Context, a *Attempt, question harness.Question) (string, error) {
	return ask(ctx, a, QuestionID(a), store.Call{}, question)
}

// AskForCall is like [Ask], for a question that a tool returned.
func AskForCall(ctx context.Context, a *Attempt, call store.Call, question harness.Question) (string, error) {
	return ask(ctx, a, "ask-"+call.ID, call, question)
}

func ask(ctx context.Context, a *Attempt, id string, call store.Call, question harness.Question) (string, error) {
	request := NewRequest(a.Run, id, harness.QuestionRequest, call)
	request.Question, request.Arguments = question, nil
	decision, err := AwaitDecision(ctx, a, request)
	return decision.Text, err
}

// QuestionID returns the ID of the request that [Ask] opens.
func QuestionID(a *Attempt) string { return "ask-" + a.StableID("question") }

// WakeQuestion starts the input timeout of the question that the user is now asked.
// A tree of runs asks one question at a time, so this one may have been queued until
// now. If the wake-up is lost, the question's run finds out after one input timeout.
func WakeQuestion(ctx context.Context, a *Attempt) {
	requests, _ := a.Store.OpenRequests(ctx, a.Run.Key)
	for _, request := range requests {
		if request.Kind == harness.QuestionRequest && !request.Queued {
			a.Wake(request.Owner(), request.ID)
		}
	}
}
