package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// RequestKind is what a run needs from a person.
type RequestKind string

// The kinds of request.
const (
	ApprovalRequest RequestKind = "approval" // may this call run?
	QuestionRequest RequestKind = "question"
	EffectRequest   RequestKind = "effect" // did this call happen?
)

// Request is something that a run waits for a person to answer.
type Request struct {
	ID   string      `json:"id"`
	Kind RequestKind `json:"kind"`
	// RunID is the run that asks, which may be a child.
	RunID  string `json:"run_id"`
	Tenant string `json:"tenant"`
	User   string `json:"user"`

	CallID    string          `json:"call_id,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Hash covers the request's tenant, user, run, tool and arguments. A decision
	// that carries the hash counts only for this exact call.
	Hash string `json:"hash,omitempty"`
	// Summary and Detail come from the call's [Intent].
	Summary string `json:"summary,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// Reason says why a person is needed.
	Reason string `json:"reason,omitempty"`
	// Scope is what an approval "for the session" would allow.
	Scope string `json:"scope,omitempty"`

	// Approvers, unless it is empty, lists the only users who may approve. NoSelfApproval says
	// that the run's own user may not. Whoever can answer the run's other approvals can still deny.
	Approvers      []string `json:"approvers,omitempty"`
	NoSelfApproval bool     `json:"no_self_approval,omitempty"`

	Question Question `json:"question,omitzero"`

	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is when an approval turns into a denial.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// MayApprove reports whether the request's own limits let a user approve it. If it has any, they
// exclude the empty name, which stands for a sender who names no user.
func (r Request) MayApprove(user string) bool {
	if r.NoSelfApproval && (user == r.User || user == "") {
		return false
	}
	return len(r.Approvers) == 0 || slices.Contains(r.Approvers, user)
}

// Resolution is a person's decision about an effect whose outcome is unknown.
type Resolution string

// The resolutions of an effect.
const (
	Happened Resolution = "happened" // The effect happened, so go on as if the call succeeded.
	Retry    Resolution = "retry"    // The effect did not happen, so run the call again.
	Skip     Resolution = "skip"     // Go on without the effect.
)

// Validate reports a word that is none of the resolutions.
func (r Resolution) Validate() error {
	if r != Happened && r != Retry && r != Skip {
		return fmt.Errorf("%q is not a resolution: use happened, retry or skip", r)
	}
	return nil
}

// Rejection is a run's refusal of an input.
type Rejection struct {
	// Reason is one of the Reject constants.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (r *Rejection) Error() string { return r.Message + " (" + r.Reason + ")" }

// The reasons of a [Rejection].
const (
	RejectRunFinished     = "run_finished"
	RejectAlreadyResolved = "input_already_resolved"
	RejectNotPending      = "input_not_pending"
	RejectMismatch        = "input_mismatch"
	RejectInvalid         = "invalid_input"
	RejectWrongReviewer   = "wrong_reviewer"
	RejectQueueFull       = "queue_full"
	RejectUnsupported     = "unsupported"
)
