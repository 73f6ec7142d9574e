package belay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

// input is the payload of a signal that a client is about to send.
type input struct{ wire.Signal }

// Steer sends a message that enters the conversation before the next model call.
func (r *Run) Steer(ctx context.Context, text string, options ...MessageOption) error {
	return r.send(ctx, wire.SignalSteer, newInput(wire.Signal{Text: text}, options))
}

// FollowUp sends a message that starts another turn once the current answer is
// accepted. The new turn spends the same budget.
func (r *Run) FollowUp(ctx context.Context, text string, options ...MessageOption) error {
	return r.send(ctx, wire.SignalFollowUp, newInput(wire.Signal{Text: text}, options))
}

// Reply answers a question. The ID may be "" if only one question is pending.
func (r *Run) Reply(ctx context.Context, requestID, text string, options ...InputOption) error {
	return r.send(ctx, wire.SignalReply, newInput(wire.Signal{RequestID: requestID, Text: text}, options))
}

// Approve allows one tool call to run. The ID may be "" if only one approval is
// pending.
func (r *Run) Approve(ctx context.Context, requestID string, options ...ApproveOption) error {
	in := newInput(wire.Signal{RequestID: requestID}, options)
	if in.Arguments == nil {
		in.Approved = new(true)
	}
	return r.send(ctx, wire.SignalApproval, in)
}

// Deny keeps a call from running, and tells the model the reason. The ID may be ""
// if only one approval is pending.
func (r *Run) Deny(ctx context.Context, requestID, reason string, options ...DenyOption) error {
	return r.send(ctx, wire.SignalApproval, newInput(wire.Signal{RequestID: requestID, Approved: new(false), Reason: reason}, options))
}

// Resolve tells the run what happened to an effect whose outcome is unknown, such as a
// command that was running during a crash. The ID may be "" if only one such effect is
// pending.
//
// Resolve also settles an effect in [Info.Unresolved]. The run stays finished, and the
// decision applies when you call [Run.Continue].
func (r *Run) Resolve(ctx context.Context, effectID string, as harness.Resolution, options ...DecisionOption) error {
	return r.send(ctx, wire.SignalResolve, newInput(wire.Signal{EffectID: effectID, As: as}, options))
}

// Resume has a paused run, and its paused children, try again now. It returns without
// waiting for the result of that try. It does nothing to a run that is not paused.
func (r *Run) Resume(ctx context.Context, options ...InputOption) error {
	return r.send(ctx, wire.SignalResume, newInput(wire.Signal{}, options))
}

var errRunFinished = &harness.Rejection{Reason: harness.RejectRunFinished, Message: "the run has finished"}

// send delivers an input as the signal of the given name, and waits until the run has
// accepted or rejected it.
func (r *Run) send(ctx context.Context, name string, in input) error {
	in.ID, in.User = cmp.Or(in.ID, "in-"+uuid.NewString()), r.client.user
	if account, err := user.Current(); err == nil && in.User == "" {
		in.By = account.Username
	}
	if err := in.validate(name); err != nil {
		return &harness.Rejection{Reason: harness.RejectInvalid, Message: err.Error()}
	}
	if _, err := r.load(ctx); err != nil {
		return err
	}
	// An ID belongs to its user, so a reviewer's cannot collide with the owner's or another's.
	if r.checkOwner() != nil {
		in.ID = fmt.Sprintf("in-%.16x", sha256.Sum256([]byte(in.User+"/"+in.ID)))
	}
	if answered, rejection, err := r.inputResult(ctx, r.key, in.ID); answered || err != nil {
		if name == wire.SignalResolve && errors.Is(rejection, errRunFinished) {
			return r.resolveFinished(ctx, in)
		}
		return cmp.Or(err, rejection)
	}
	to, err := r.recipient(ctx, name, &in)
	if err != nil {
		return err
	}
	if err := r.client.checkTemporal(ctx); err != nil {
		return err
	}

	// The content goes through the store, so that it stays out of Temporal's history.
	// The signal carries only IDs and the decision.
	if err := r.client.store.Update(ctx, func(tx *store.Tx) error {
		return store.SignalRecord(in.ID).Put(ctx, tx, to, in.Signal)
	}); err != nil {
		return err
	}
	reference := wire.Signal{ID: in.ID, Stored: true, RequestID: in.RequestID, Approved: in.Approved, EffectID: in.EffectID}
	err = r.client.temporal.SignalWorkflow(ctx, string(to), "", name, reference)
	if workflowGone(err) {
		// The run may have handled an earlier send of this input just before it finished.
		if answered, rejection, err := r.inputResult(ctx, to, in.ID); answered || err != nil {
			return cmp.Or(err, rejection)
		}
		return errRunFinished
	} else if err != nil {
		return fmt.Errorf("signal run %s: %w", r.ID(), err)
	}

	var rejection error
	err = r.await(ctx, func(store.Run) (answered bool, err error) {
		answered, rejection, err = r.inputResult(ctx, to, in.ID)
		return answered, err
	})
	return cmp.Or(err, rejection)
}

const maxEditedBytes = 256 << 10

func (in input) validate(name string) error {
	for _, id := range []string{in.ID, in.RequestID, in.EffectID} {
		if id != "" && !runid.Valid(id) {
			return fmt.Errorf("%q is not an ID: use %s", id, runid.Rule)
		}
	}
	if in.Arguments != nil && (!json.Valid(in.Arguments) || len(in.Arguments) > maxEditedBytes) {
		return fmt.Errorf("the edited arguments must be JSON of at most %d bytes", maxEditedBytes)
	}
	if len(in.Reason) > harness.MaxInputBytes {
		return fmt.Errorf("the reason is %d bytes; the limit is %d", len(in.Reason), harness.MaxInputBytes)
	}
	if slices.Contains([]string{wire.SignalApproval, wire.SignalResolve, wire.SignalRevise, wire.SignalResume}, name) {
		return nil
	}
	return harness.ValidateInput(in.Content()...)
}

// inputResult reports whether the run has answered an input and, if it rejected it,
// why. A run that finished without seeing the input counts as having rejected it. err
// is an error from the store.
func (r *Run) inputResult(ctx context.Context, to runid.Key, id string) (answered bool, rejection, err error) {
	run, err := r.client.store.Run(ctx, to)
	if err != nil {
		return false, nil, err
	}
	switch stored, err := r.client.store.Input(ctx, to, id); {
	case errors.Is(err, store.ErrNotFound) && run.Status.Finished():
		return true, errRunFinished, nil
	case errors.Is(err, store.ErrNotFound):
		return false, nil, nil
	case err == nil && stored.Reason != "":
		return true, &harness.Rejection{Reason: stored.Reason, Message: stored.Message}, nil
	default:
		return err == nil, nil, err
	}
}

// recipient returns the run to signal. An answer to a request goes straight to the run
// that made the request, so that a root with many children is not flooded with
// signals. If the caller gave no request ID, recipient fills it in.
func (r *Run) recipient(ctx context.Context, name string, in *input) (runid.Key, error) {
	id, kind := &in.RequestID, harness.ApprovalRequest
	switch name {
	case wire.SignalSteer, wire.SignalFollowUp, wire.SignalRevise, wire.SignalResume:
		return r.key, nil
	case wire.SignalReply:
		kind = harness.QuestionRequest
	case wire.SignalResolve:
		id, kind = &in.EffectID, harness.EffectRequest
	}
	pending, err := r.pending(ctx)
	if err != nil {
		return "", err
	}
	pending = slices.DeleteFunc(pending, func(request harness.Request) bool {
		return request.Kind != kind || *id != "" && *id != request.ID
	})
	switch {
	case len(pending) == 0 && *id != "":
		return r.key, nil
	case len(pending) == 0:
		return "", &harness.Rejection{Reason: harness.RejectNotPending, Message: fmt.Sprintf("run %s has no pending %s", r.ID(), kind)}
	case len(pending) > 1 && *id == "":
		return "", ambiguousRequest(pending)
	}
	request := pending[len(pending)-1]
	*id = request.ID
	return runid.NewKey(request.Tenant, request.RunID), nil
}

func ambiguousRequest(pending []harness.Request) error {
	return &harness.Rejection{Reason: harness.RejectInvalid, Message: "name one of the pending requests: " + listRequests(pending)}
}

func listRequests(requests []harness.Request) string {
	var names []string
	for _, request := range requests {
		names = append(names, fmt.Sprintf("%s (%s)", request.ID, clip.Line(cmp.Or(request.Question.Text, request.Tool+" "+request.Summary), 60)))
	}
	return strings.Join(names, ", ")
}
