package harness

import (
	"encoding/json"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

// Status is where a run stands.
type Status string

// The statuses of a live run.
const (
	Running       Status = "running"
	AwaitingInput Status = "awaiting_input"
	Cancelling    Status = "cancelling"
)

// The statuses of a finished run. A run takes one of them once, for good.
const (
	Completed Status = "completed"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
	Stopped   Status = "stopped" // by a limit or a policy, with nothing broken
)

// Finished reports whether s is final.
func (s Status) Finished() bool {
	return s == Completed || s == Failed || s == Cancelled || s == Stopped
}

// The reasons for which Belay ends a run. Drivers and controllers add their own.
const (
	ReasonAnswered = "answered"

	ReasonBudgetExhausted = "budget_exhausted"
	ReasonRevisionLimit   = "revision_limit"
	ReasonToolRoundLimit  = "tool_round_limit"
	ReasonOutputLimit     = "output_limit"
	ReasonLoopDetected    = "loop_detected"
	ReasonDenied          = "denied"
	ReasonModelRefused    = "model_refused"
	ReasonNotAccepted     = "not_accepted"

	ReasonCancelled        = "cancelled"
	ReasonDeadlineExceeded = "deadline_exceeded"
	ReasonActiveTimeout    = "active_timeout"
	ReasonInputTimeout     = "input_timeout"

	ReasonInvalidRequest    = "invalid_request"
	ReasonInvalidCompletion = "invalid_completion"
	ReasonModelError        = "model_error"
	ReasonModelUnavailable  = "model_unavailable"
	ReasonContextOverflow   = "context_overflow"
	ReasonToolFailed        = "tool_failed"
	ReasonHostError         = "host_error" // in a controller, middleware, policy or driver
	ReasonTerminated        = "terminated"
	ReasonReset             = "reset"
)

// Result is how a run ended. It is also the data of its last event.
type Result struct {
	Status Status `json:"status"`
	Reason string `json:"reason"`
	// Error explains any status but [Completed].
	Error string `json:"error,omitempty"`
	// Text is the answer, or what a stopped run last said.
	Text string `json:"text"`
	// Output is the structured answer, if the harness makes one, or a graph's
	// final state.
	Output json.RawMessage `json:"output,omitempty"`
	// Usage is the whole tree's for a root run, and its own for a child.
	Usage  model.Usage      `json:"usage"`
	Budget budgets.Snapshot `json:"budget"`
	// Nodes says how each node of a graph or a plan ended.
	Nodes []NodeReport `json:"nodes,omitempty"`
	// Unapplied lists the input that the run accepted and never reached.
	Unapplied []Input `json:"unapplied,omitempty"`
}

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
	// Hash binds the request to its tenant, user, run, tool and arguments.
	Hash string `json:"hash,omitempty"`
	// Summary and Detail are the call's [Intent].
	Summary string `json:"summary,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// Reason says why a person is needed.
	Reason string `json:"reason,omitempty"`
	// Scope is what an approval "for the session" would allow.
	Scope string `json:"scope,omitempty"`

	Question Question `json:"question,omitzero"`

	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is when an approval turns into a denial.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Resolution is a person's word on an effect whose outcome is unknown.
type Resolution string

// The resolutions of an effect.
const (
	Happened Resolution = "happened" // go on as if it succeeded
	Retry    Resolution = "retry"    // it did not happen: run it
	Skip     Resolution = "skip"     // go on without it
)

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
