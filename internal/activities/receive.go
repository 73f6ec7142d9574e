package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// byTemporal is who sent a signal that names nobody.
const byTemporal = "temporal"

func reject(reason, format string, args ...any) *harness.Rejection {
	return &harness.Rejection{Reason: reason, Message: clip.Line(fmt.Sprintf(format, args...), 1024)}
}

// receive takes or rejects each signal, and answers it with an event.
func (o *op) receive(ctx context.Context, in wire.Delivery) ([]wire.Settled, error) {
	if slices.ContainsFunc(in.Signals, func(raw wire.RawSignal) bool { return raw.Name == wire.SignalRevise && raw.Refusal == nil }) {
		if err := o.bind(ctx); err != nil {
			return nil, err
		}
	}
	settled, err := once(ctx, o, func(tx *store.RunTx) (settled []wire.Settled, err error) {
		for i, raw := range in.Signals {
			r := reception{op: o, RunTx: tx, input: store.Input{Input: harness.Input{ID: "in-" + o.mint(fmt.Sprint("signal/", i)), Mode: raw.Name}}}
			if err := r.handle(ctx, raw); err != nil {
				return nil, err
			}
			if r.settled != nil {
				settled = append(settled, *r.settled)
			}
		}
		return settled, nil
	})
	if len(settled) > 0 && slices.ContainsFunc(in.Signals, func(raw wire.RawSignal) bool { return raw.Name == wire.SignalReply }) {
		o.callQuestion(ctx)
	}
	return settled, err
}

// reception is the handling of one signal.
type reception struct {
	*store.RunTx
	op      *op
	signal  wire.Signal
	input   store.Input
	settled *wire.Settled
}

func (r *reception) handle(ctx context.Context, raw wire.RawSignal) error {
	err := r.parse(ctx, raw)
	if _, lookup := r.Input(ctx, r.Run.Key, r.input.ID); !errors.Is(lookup, store.ErrNotFound) {
		return lookup // It is a resend.
	}
	if raw.Refusal != nil {
		err = raw.Refusal
	} else if err == nil {
		err = r.take(ctx)
	}
	rejection, rejected := errors.AsType[*harness.Rejection](err)
	if !rejected {
		return err
	}
	r.input.Reason, r.input.Message = rejection.Reason, rejection.Message
	r.input.Text = clip.Head(r.input.Text, harness.MaxInputBytes)
	return dequeue(ctx, r.RunTx, harness.InputRejected, r.input)
}

func (r *reception) parse(ctx context.Context, raw wire.RawSignal) (err error) {
	if r.signal, err = wire.ParseSignal(raw.Name, raw.Payload); err != nil {
		return reject(harness.RejectInvalid, "the %s signal is malformed: %v", raw.Name, err)
	}
	r.input.ID = cmp.Or(r.signal.ID, r.input.ID)
	if r.signal.Stored {
		if r.signal, err = store.SignalRecord(r.input.ID).Get(ctx, r.Reader, r.Run.Key); errors.Is(err, store.ErrNotFound) {
			return reject(harness.RejectInvalid, "no payload is stored for the signal %s", r.input.ID)
		}
	}
	r.input.Text = model.Message{Parts: r.signal.Content()}.Text()
	r.input.RequestID = cmp.Or(r.signal.RequestID, r.signal.EffectID)
	return err
}

func (r *reception) take(ctx context.Context) error {
	if err := r.authorise(ctx); err != nil {
		return err
	}
	switch r.input.Mode {
	case wire.SignalSteer, wire.SignalFollowUp:
		return r.enqueue(ctx)
	case wire.SignalReply:
		return r.reply(ctx)
	case wire.SignalRevise:
		return r.revise(ctx)
	case wire.SignalApproval:
		if r.signal.Approved == nil {
			return reject(harness.RejectInvalid, `an approval is {"request_id": "…", "approved": true or false}`)
		}
		return r.decide(ctx, harness.ApprovalRequest, harness.Decision{
			Approved: *r.signal.Approved, ForSession: r.signal.ForSession, Final: r.signal.Final && !*r.signal.Approved,
		})
	}
	as := harness.Resolution(strings.ToLower(string(r.signal.As)))
	if !slices.Contains([]harness.Resolution{harness.Happened, harness.Retry, harness.Skip}, as) {
		return reject(harness.RejectInvalid, "an effect is resolved as happened, retry or skip, not %q", r.signal.As)
	}
	return r.decide(ctx, harness.EffectRequest, harness.Decision{As: as})
}

func (r *reception) authorise(ctx context.Context) error {
	user := r.signal.User
	if user == "" || user == r.Run.Identity.User {
		return nil
	}
	spec, err := store.SpecRecord.Get(ctx, r.Reader, r.Run.Key)
	reviews := r.input.Mode == wire.SignalApproval || r.input.Mode == wire.SignalResolve
	if err == nil && (!reviews || !slices.Contains(spec.Reviewers, user)) {
		return reject(harness.RejectWrongReviewer, "%s may not send %s to a run of %s", user, r.input.Mode, r.Run.Identity.User)
	}
	return err
}

func (r *reception) enqueue(ctx context.Context) error {
	parts := r.signal.Content()
	if err := harness.ValidateInput(parts...); err != nil {
		return reject(harness.RejectInvalid, "%v", err)
	}
	for _, part := range parts {
		if part.Type == model.TextPart {
			continue
		}
		if _, err := r.RunArtifact(ctx, *r.Run, part.Artifact); errors.Is(err, store.ErrNotFound) {
			return reject(harness.RejectInvalid, "the attachment %q is not in this session", part.Artifact)
		} else if err != nil {
			return err
		}
	}
	if r.Run.Answered {
		return reject(harness.RejectRunFinished, "the run has given its answer")
	}
	queued, err := r.QueuedInputs(ctx, r.Run.Key, r.input.Mode)
	if err != nil {
		return err
	}
	if len(queued) >= harness.MaxQueuedInputs {
		return reject(harness.RejectQueueFull, "%d messages are waiting already; send it again when the run has taken them", len(queued))
	}
	r.input.Parts, r.input.Queued = parts, true
	return r.PutInput(ctx, harness.InputReceived, r.input)
}

func (r *reception) reply(ctx context.Context) error {
	open, err := r.OpenRequests(ctx, r.Run.Key)
	if err != nil {
		return err
	}
	named, err := store.OrZero(r.Request(ctx, r.Run.Key, r.input.RequestID))
	if err != nil {
		return err
	}
	at := slices.IndexFunc(open, func(q store.Request) bool { return q.Kind == harness.QuestionRequest && !q.Queued })
	switch {
	case named.Decision != nil:
		return alreadyResolved(named)
	case at < 0:
		return reject(harness.RejectNotPending, "the run has no open question")
	case r.input.RequestID != "" && r.input.RequestID != open[at].ID:
		return reject(harness.RejectMismatch, "the open question is %s, not %s", open[at].ID, r.input.RequestID)
	}
	if slices.ContainsFunc(r.signal.Parts, func(part model.Part) bool { return part.Type != model.TextPart }) {
		return reject(harness.RejectInvalid, "a reply is text: send attachments as steering")
	}
	if err := harness.ValidateInput(r.signal.Content()...); err != nil {
		return reject(harness.RejectInvalid, "%v", err)
	}
	answer, err := open[at].Question.Match(r.input.Text)
	if err != nil {
		return reject(harness.RejectInvalid, "%v", err)
	}

	r.input.RequestID = open[at].ID
	if err := r.settle(ctx, open[at], harness.Decision{Text: answer}); err != nil {
		return err
	}
	if err := r.PutInput(ctx, harness.InputApplied, r.input); err != nil {
		return err
	}
	return r.NextQuestion(ctx)
}

func (r *reception) decide(ctx context.Context, kind harness.RequestKind, decision harness.Decision) error {
	id := r.input.RequestID
	if id == "" {
		return reject(harness.RejectInvalid, "the signal does not name the %s request that it answers", kind)
	}
	request, err := r.Request(ctx, r.Run.Key, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return reject(harness.RejectNotPending, "the run has no request %s", id)
	case err != nil:
		return err
	case request.Kind != kind:
		return reject(harness.RejectMismatch, "%s is of the kind %s, not %s", id, request.Kind, kind)
	case request.Decision != nil:
		return alreadyResolved(request)
	case r.signal.Hash != "" && r.signal.Hash != request.Hash:
		return reject(harness.RejectMismatch, "the hash is not that of request %s", id)
	case !request.ExpiresAt.IsZero() && time.Now().After(request.ExpiresAt):
		return reject(harness.RejectNotPending, "request %s has expired", id)
	}
	decision.Reason = clip.Middle(r.signal.Reason, maxMessageBytes)
	return r.settle(ctx, request, decision)
}

func (r *reception) settle(ctx context.Context, request store.Request, decision harness.Decision) error {
	decision.By = clip.Line(cmp.Or(r.signal.User, r.signal.By, byTemporal), 128)
	r.settled = &wire.Settled{Request: request.ID, Owner: request.Owner()}
	if err := r.PutInput(ctx, harness.InputReceived, r.input); err != nil {
		return err
	}
	return r.Decide(ctx, request, decision)
}

func alreadyResolved(request store.Request) error {
	return reject(harness.RejectAlreadyResolved, "%s has already answered %s", request.Decision.By, request.ID)
}
