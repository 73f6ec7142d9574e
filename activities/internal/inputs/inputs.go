// Package inputs handles the signals that people send to a run: steering, follow-ups,
// replies, approvals, resolutions of unknown effects, revisions of a plan, and requests to
// resume.
//
// Every signal is answered by an event that accepts or rejects it, and a client waits for
// that event. A signal whose ID the run has seen before is ignored, so it is safe to send
// one again.
package inputs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// byTemporal is recorded as the sender of a signal that names nobody.
const byTemporal = "temporal"

// maxNameBytes limits the name of whoever has answered a request.
const maxNameBytes = 128

// ReviseFunc applies a revision to the run's plan. It returns a [*graph.Error] to refuse it.
type ReviseFunc func(ctx context.Context, env *runenv.Env, tx *store.RunTx, revision string) error

// Receive is the activity that accepts or rejects a batch of signals in one transaction. It
// returns the requests that they have answered.
func Receive(ctx context.Context, w *runenv.Worker, a *step.Attempt, in wire.Delivery, revise ReviseFunc) (answered []wire.WakeUp, err error) {
	has := func(name string) bool {
		return slices.ContainsFunc(in.Signals, func(raw wire.RawSignal) bool { return raw.Name == name && raw.Refusal == nil })
	}
	senders, hasEdit := make([]string, len(in.Signals)), false
	for n, raw := range in.Signals {
		if raw.Refusal == nil && (raw.Name == wire.SignalApproval || raw.Name == wire.SignalResolve) {
			signal, _ := wire.ParseSignal(raw.Name, raw.Payload) // The handler reports every mistake.
			if signal.Stored {
				signal, _ = store.SignalRecord(signal.ID).Get(ctx, a.Store.Reader, a.Run.Key)
			} else {
				senders[n] = senderOf(ctx, w, raw)
			}
			hasEdit = hasEdit || signal.Arguments != nil
		}
	}

	// Only a revision and an edit use the run's tools. Other signals work even if they cannot be bound.
	var env *runenv.Env
	if hasEdit && !has(wire.SignalRevise) {
		env, _ = w.Bind(ctx, a) // Without them, the edit is validated only when the call runs.
	} else if has(wire.SignalRevise) {
		env, err = w.Bind(ctx, a)
		if cause := err; step.IsPause(cause) {
			// Pausing here would hold up every later signal.
			revise = func(context.Context, *runenv.Env, *store.RunTx, string) error {
				return &graph.Error{Reason: harness.RejectUnsupported, Err: fmt.Errorf("the plan cannot be revised now: %w", cause)}
			}
		} else if err != nil {
			return nil, err
		}
	}
	answered, err = step.Once(ctx, a, func(tx *store.RunTx) (answered []wire.WakeUp, _ error) {
		for n, raw := range in.Signals {
			h := handler{tx: tx, env: env, revise: revise, sender: senders[n]}
			h.input.ID, h.input.Mode = "in-"+a.StableID(fmt.Sprint("signal/", n)), raw.Name
			if err := h.handle(ctx, raw); err != nil {
				return nil, err
			}
			answered = append(answered, h.answered...)
		}
		return answered, nil
	})
	if len(answered) > 0 && has(wire.SignalReply) {
		step.WakeQuestion(ctx, a)
	}
	return answered, err
}

// handler handles one signal.
type handler struct {
	tx     *store.RunTx
	env    *runenv.Env
	revise ReviseFunc

	signal wire.Signal
	// sender is as in [harness.Decision].
	sender string
	// input is the record of the signal that is stored and reported in events.
	input store.Input
	// answered lists the waits that the signal ends.
	answered []wire.WakeUp
}

func reject(reason, format string, args ...any) *harness.Rejection {
	return &harness.Rejection{Reason: reason, Message: clip.Line(fmt.Sprintf(format, args...), 1024)}
}

// handle returns an error only if the store fails. It records a rejection as an event.
func (h *handler) handle(ctx context.Context, raw wire.RawSignal) error {
	err := h.parse(ctx, raw)
	if _, lookupErr := h.tx.Input(ctx, h.tx.Run.Key, h.input.ID); !errors.Is(lookupErr, store.ErrNotFound) {
		return lookupErr // If this is nil, the signal has been handled before.
	}
	if raw.Refusal != nil {
		err = raw.Refusal
	} else if err == nil {
		err = h.apply(ctx)
	}
	rejection, rejected := errors.AsType[*harness.Rejection](err)
	if !rejected {
		return err
	}
	h.input.Reason, h.input.Message = rejection.Reason, rejection.Message
	h.input.Text = clip.Head(h.input.Text, harness.MaxInputBytes)
	return transcript.Dequeue(ctx, h.tx, harness.InputRejected, h.input)
}

// parse decodes the signal. A client may have stored the payload and sent only its ID.
func (h *handler) parse(ctx context.Context, raw wire.RawSignal) (err error) {
	if h.signal, err = wire.ParseSignal(raw.Name, raw.Payload); err != nil {
		return reject(harness.RejectInvalid, "the %s signal is malformed: %v", raw.Name, err)
	}
	h.input.ID = cmp.Or(h.signal.ID, h.input.ID)
	if h.signal.Stored {
		h.signal, err = store.SignalRecord(h.input.ID).Get(ctx, h.tx.Reader, h.tx.Run.Key)
		if errors.Is(err, store.ErrNotFound) {
			return reject(harness.RejectInvalid, "no payload is stored for the signal %s", h.input.ID)
		}
	}
	h.input.Text = model.Message{Parts: h.signal.Content()}.Text()
	h.input.RequestID = cmp.Or(h.signal.RequestID, h.signal.EffectID)
	return err
}

// apply carries out the signal, or returns a [*harness.Rejection].
func (h *handler) apply(ctx context.Context) error {
	if err := h.authorize(ctx); err != nil {
		return err
	}
	switch h.input.Mode {
	case wire.SignalSteer, wire.SignalFollowUp:
		return h.enqueue(ctx)
	case wire.SignalReply:
		return h.reply(ctx)
	case wire.SignalRevise:
		return h.revisePlan(ctx)
	case wire.SignalResume:
		return h.resume(ctx)
	case wire.SignalApproval:
		return h.approve(ctx)
	}
	as := harness.Resolution(strings.ToLower(string(h.signal.As)))
	if !slices.Contains([]harness.Resolution{harness.Happened, harness.Retry, harness.Skip}, as) {
		return reject(harness.RejectInvalid, "an effect is resolved as happened, retry or skip, not %q", h.signal.As)
	}
	return h.decide(ctx, harness.EffectRequest, harness.Decision{As: as})
}

// authorize lets the run's owner send any signal, a reviewer only decide approvals and unknown
// effects, and an approver only the request that names them. A signal that names no user came straight through Temporal, whose own
// access control applies.
func (h *handler) authorize(ctx context.Context) error {
	user := h.signal.User
	if user == "" || user == h.tx.Run.Identity.User {
		return nil
	}
	spec, err := store.SpecRecord.Get(ctx, h.tx.Reader, h.tx.Run.Key)
	if err != nil {
		return err
	}
	request, err := store.OrZero(h.tx.Request(ctx, h.tx.Run.Key, h.input.RequestID))
	reviews := h.input.Mode == wire.SignalApproval || h.input.Mode == wire.SignalResolve
	if err == nil && (!reviews || !slices.Contains(spec.Reviewers, user) && !slices.Contains(request.Approvers, user)) {
		return reject(harness.RejectWrongReviewer, "%s may not send %s to a run of %s", user, h.input.Mode, h.tx.Run.Identity.User)
	}
	return err
}

// enqueue queues steering or a follow-up until the run is ready for it.
func (h *handler) enqueue(ctx context.Context) error {
	parts := h.signal.Content()
	if err := harness.ValidateInput(parts...); err != nil {
		return reject(harness.RejectInvalid, "%v", err)
	}
	for _, part := range parts {
		if part.Type == model.TextPart {
			continue
		}
		if _, err := h.tx.RunArtifact(ctx, *h.tx.Run, part.Artifact); errors.Is(err, store.ErrNotFound) {
			return reject(harness.RejectInvalid, "the attachment %q is not in this session", part.Artifact)
		} else if err != nil {
			return err
		}
	}
	if h.tx.Run.Answered {
		return reject(harness.RejectRunFinished, "the run has given its answer")
	}
	queued, err := h.tx.QueuedInputs(ctx, h.tx.Run.Key, h.input.Mode)
	if err != nil {
		return err
	}
	if len(queued) >= harness.MaxQueuedInputs {
		return reject(harness.RejectQueueFull, "%d messages are waiting already; send it again when the run has taken them", len(queued))
	}
	if h.input.Mode == wire.SignalSteer {
		if err := h.wakeSleepingCalls(ctx); err != nil {
			return err
		}
	}
	h.input.Parts, h.input.Queued = parts, true
	return h.tx.PutInput(ctx, harness.InputReceived, h.input)
}

// wakeSleepingCalls ends the run's sleep, so that steering need not wait for it.
func (h *handler) wakeSleepingCalls(ctx context.Context) error {
	calls, err := h.tx.OpenCalls(ctx, h.tx.Run.Key)
	for _, call := range calls {
		if call.Delegated != nil && !call.Delegated.WaitUntil.IsZero() {
			h.answered = append(h.answered, wire.WakeUp{Request: wire.SleepName(call.ID), Owner: h.tx.Run.Key})
		}
	}
	return err
}

// reply answers the question that the user is being asked.
func (h *handler) reply(ctx context.Context) error {
	open, err := h.tx.OpenRequests(ctx, h.tx.Run.Key)
	if err != nil {
		return err
	}
	named, err := store.OrZero(h.tx.Request(ctx, h.tx.Run.Key, h.input.RequestID))
	if err != nil {
		return err
	}
	at := slices.IndexFunc(open, func(q store.Request) bool { return q.Kind == harness.QuestionRequest && !q.Queued })
	switch {
	case named.Decision != nil:
		return alreadyResolved(named)
	case at < 0:
		return reject(harness.RejectNotPending, "the run has no open question")
	case h.input.RequestID != "" && h.input.RequestID != open[at].ID:
		return reject(harness.RejectMismatch, "the open question is %s, not %s", open[at].ID, h.input.RequestID)
	}
	if slices.ContainsFunc(h.signal.Parts, func(part model.Part) bool { return part.Type != model.TextPart }) {
		return reject(harness.RejectInvalid, "a reply is text: send attachments as steering")
	}
	if err := harness.ValidateInput(h.signal.Content()...); err != nil {
		return reject(harness.RejectInvalid, "%v", err)
	}
	answer, err := open[at].Question.Match(h.input.Text)
	if err != nil {
		return reject(harness.RejectInvalid, "%v", err)
	}

	h.input.RequestID = open[at].ID
	if err := h.answerRequest(ctx, open[at], harness.Decision{Text: answer}); err != nil {
		return err
	}
	if err := h.tx.PutInput(ctx, harness.InputApplied, h.input); err != nil {
		return err
	}
	return h.tx.NextQuestion(ctx)
}

func (h *handler) answerRequest(ctx context.Context, request store.Request, decision harness.Decision) error {
	decision.By = clip.Line(cmp.Or(h.signal.User, h.signal.By, strings.TrimSuffix(byTemporal+":"+h.sender, ":")), maxNameBytes)
	decision.Sender = h.sender
	h.answered = []wire.WakeUp{{Request: request.ID, Owner: request.Owner()}}
	if err := h.tx.PutInput(ctx, harness.InputReceived, h.input); err != nil {
		return err
	}
	return h.tx.Decide(ctx, request, decision)
}

func alreadyResolved(request store.Request) error {
	return reject(harness.RejectAlreadyResolved, "%s has already answered %s", request.Decision.By, request.ID)
}

func (h *handler) revisePlan(ctx context.Context) error {
	err := h.revise(ctx, h.env, h.tx, h.input.Text)
	if refused, ok := errors.AsType[*graph.Error](err); ok {
		return reject(refused.Reason, "%v", refused.Err)
	} else if err != nil {
		return err
	}
	h.answered = []wire.WakeUp{{Request: wire.Revised, Owner: h.tx.Run.Key}}
	return h.tx.PutInput(ctx, harness.InputApplied, h.input)
}

// resume has the paused steps of the run and its descendants try again at once.
func (h *handler) resume(ctx context.Context) error {
	if len(h.signal.Content()) > 0 {
		return reject(harness.RejectInvalid, "a resume signal carries no message: send that as steering")
	}
	paused, err := h.tx.PausedSteps(ctx, h.tx.Run.Key)
	if err != nil {
		return err
	}
	for _, step := range paused {
		if wakeUp := (wire.WakeUp{Request: wire.Resumed, Owner: step.Run}); !slices.Contains(h.answered, wakeUp) {
			h.answered = append(h.answered, wakeUp)
		}
	}
	return h.tx.PutInput(ctx, harness.InputApplied, h.input)
}
