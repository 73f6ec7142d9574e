package activities

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// byBelay is who decides a request that no person answered.
const byBelay = "belay"

func (o *op) newRequest(id string, kind harness.RequestKind, call store.Call) harness.Request {
	return harness.Request{
		ID: id, Kind: kind, RunID: o.run.Key.RunID(), Tenant: o.run.Identity.Tenant, User: o.run.Identity.User,
		CallID: call.ID, Tool: call.Name, Arguments: call.Arguments, Hash: callHash(o.run, call), CreatedAt: store.Now(),
	}
}

// await returns a person's answer to a request. Until there is one, it opens the
// request if need be and returns a [*wire.Wait].
func (o *op) await(ctx context.Context, draft harness.Request) (harness.Decision, error) {
	var request store.Request
	if err := o.update(ctx, func(tx *store.RunTx) (err error) {
		request, err = tx.Request(ctx, o.run.Key, draft.ID)
		if errors.Is(err, store.ErrNotFound) {
			if err = tx.OpenRequest(ctx, draft); err == nil {
				request, err = tx.Request(ctx, o.run.Key, draft.ID)
			}
			return err
		}
		if err == nil && request.Decision == nil && o.expired && !request.ExpiresAt.IsZero() {
			request.Decision = &harness.Decision{By: byBelay, Reason: "nobody answered before the request expired"}
			return tx.Decide(ctx, request, *request.Decision)
		}
		return err
	}); err != nil {
		return harness.Decision{}, err
	}
	if request.Decision != nil {
		return *request.Decision, nil
	}
	wait := &wire.Wait{
		Request: request.ID, Kind: request.Kind, Queued: request.Queued, Tool: request.Tool,
		Subject: o.preview(clip.Line(cmp.Or(request.Question.Text, request.Summary), wire.MaxPreviewBytes)),
	}
	if !request.ExpiresAt.IsZero() {
		wait.Timeout = max(time.Until(request.ExpiresAt), time.Millisecond)
	}
	return harness.Decision{}, wait
}

// ask returns the user's reply to a question, which may belong to a call.
func (o *op) ask(ctx context.Context, id string, call store.Call, question harness.Question) (string, error) {
	request := o.newRequest(id, harness.QuestionRequest, call)
	request.Question, request.Arguments = question, nil
	decision, err := o.await(ctx, request)
	return decision.Text, err
}

// questionID names the question that a step asks other than through a call.
func (o *op) questionID() string { return "ask-" + o.mint("question") }

// callQuestion starts the time of the tree's pending question, which may have been
// queued until now. If this is lost, its run finds out after one input timeout.
func (o *op) callQuestion(ctx context.Context) {
	requests, _ := o.store.OpenRequests(ctx, o.run.Key)
	for _, request := range requests {
		if request.Kind == harness.QuestionRequest && !request.Queued {
			o.callUp(request.Owner(), request.ID)
		}
	}
}

func (o *op) askForDriver(ctx context.Context, in wire.Question) (wire.Asked, error) {
	text, err := o.text(ctx, in.Text...)
	if err != nil {
		return wire.Asked{}, err
	}
	question := harness.Question{Text: text, Choices: in.Choices}
	if err := question.Validate(); err != nil {
		return wire.Asked{}, hostError("the driver's question", err)
	}
	reply, err := o.ask(ctx, o.questionID(), store.Call{}, question)
	if err != nil {
		return wire.Asked{}, err
	}
	return once(ctx, o, func(tx *store.RunTx) (wire.Asked, error) {
		text, err := o.keep(ctx, tx, "reply", reply)
		return wire.Asked{Text: text, Choice: slices.Index(in.Choices, reply)}, err
	})
}
