package inputs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/model"
)

// approve handles an approval signal, which may also deny, or approve with other arguments.
func (h *handler) approve(ctx context.Context) error {
	s := h.signal
	switch edited := s.Arguments != nil; {
	case edited && s.Approved != nil && !*s.Approved:
		return reject(harness.RejectInvalid, "a denial takes no arguments")
	case edited && s.ForSession:
		return reject(harness.RejectInvalid, "an approval with edited arguments is for one call, and cannot be for the session")
	case edited:
		return h.decide(ctx, harness.ApprovalRequest, harness.Decision{Approved: true, Edited: true, Arguments: s.Arguments})
	case s.Approved == nil:
		return reject(harness.RejectInvalid, `an approval is {"request_id": "…", "approved": true or false}`)
	}
	return h.decide(ctx, harness.ApprovalRequest, harness.Decision{Approved: *s.Approved, ForSession: s.ForSession, Final: s.Final && !*s.Approved})
}

// checkApprover enforces the limits that a rule has put on who may approve a call, or have it run again.
func (h *handler) checkApprover(request harness.Request) error {
	switch user := h.signal.User; {
	case request.MayApprove(user):
		return nil
	case len(request.Approvers) > 0 && !slices.Contains(request.Approvers, user):
		return reject(harness.RejectWrongReviewer, "only %s may approve this call", strings.Join(request.Approvers, " or "))
	case user == "":
		return reject(harness.RejectWrongReviewer, "the run's own user may not approve this call, so the approval must name its user")
	}
	return reject(harness.RejectWrongReviewer, "%s may not approve this call in their own run", request.User)
}

// editCall gives a call the arguments of a reviewer. The call is then checked again from the start,
// as any call is once its request has an answer.
func (h *handler) editCall(ctx context.Context, request store.Request, arguments json.RawMessage) error {
	return h.tx.With(ctx, request.Owner(), func(tx *store.RunTx) error {
		call, err := tx.Call(ctx, tx.Run.Key, request.CallID)
		if errors.Is(err, store.ErrNotFound) {
			return reject(harness.RejectUnsupported, "request %s is not about a tool call, and has no arguments to edit", request.ID)
		} else if err != nil {
			return err
		}
		if err := h.validateArguments(tx, call.Name, arguments); err != nil {
			return reject(harness.RejectInvalid, "the edited arguments are not valid: %v", err)
		}
		call.Edit(arguments)
		if err := tx.PutCall(ctx, call); err != nil {
			return err
		}
		return transcript.MarkEdited(ctx, tx, call.ID)
	})
}

// validateArguments reports the mistakes that the reviewer can correct while the request is still open.
func (h *handler) validateArguments(tx *store.RunTx, toolName string, arguments json.RawMessage) error {
	if fault := transcript.Storable(model.ToolCall{Arguments: arguments}).Malformed; fault != "" {
		return errors.New(fault)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(arguments), []byte("{")) {
		return errors.New("they must be a JSON object")
	}
	// A child's tools may differ from those of the run that got the signal.
	if h.env != nil && tx.Run.Key == h.tx.Run.Key {
		if tool, known := h.env.Tool(toolName); known {
			return tool.Validate(arguments)
		}
	}
	return nil
}

// decide answers a request for approval, or resolves an unknown effect.
func (h *handler) decide(ctx context.Context, kind harness.RequestKind, decision harness.Decision) error {
	id := h.input.RequestID
	if id == "" {
		return reject(harness.RejectInvalid, "the signal does not name the %s request that it answers", kind)
	}
	request, err := h.tx.Request(ctx, h.tx.Run.Key, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return reject(harness.RejectNotPending, "the run has no request %s", id)
	case err != nil:
		return err
	case request.Kind != kind:
		return reject(harness.RejectMismatch, "%s is of the kind %s, not %s", id, request.Kind, kind)
	case request.Decision != nil:
		return alreadyResolved(request)
	case h.signal.Hash != "" && h.signal.Hash != request.Hash:
		return reject(harness.RejectMismatch, "the hash is not that of request %s", id)
	case !request.ExpiresAt.IsZero() && time.Now().After(request.ExpiresAt):
		return reject(harness.RejectNotPending, "request %s has expired", id)
	}
	if decision.Approved || decision.As == harness.Retry {
		if err := h.checkApprover(request.Request); err != nil {
			return err
		}
	}
	if decision.Edited {
		if err := h.editCall(ctx, request, decision.Arguments); err != nil {
			return err
		}
	}
	decision.Reason = clip.Middle(h.signal.Reason, step.MaxMessageBytes)
	return h.answerRequest(ctx, request, decision)
}
