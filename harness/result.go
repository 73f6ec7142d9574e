package harness

import (
	"encoding/json"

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
