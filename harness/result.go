package harness

import (
	"encoding/json"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

// Status is the state of a run.
type Status string

// These are the statuses of a run that has not finished.
const (
	Running       Status = "running"
	AwaitingInput Status = "awaiting_input"
	Cancelling    Status = "cancelling"
)

// These are the statuses of a finished run. Once a run has one, it never changes.
const (
	Completed Status = "completed"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
	Stopped   Status = "stopped" // A limit or a policy ended the run, and nothing failed.
)

// Finished reports whether s is final.
func (s Status) Finished() bool {
	return s == Completed || s == Failed || s == Cancelled || s == Stopped
}

// These are the reasons for which Belay ends a run. Drivers and controllers may use
// other reasons.
const (
	ReasonAnswered = "answered"

	ReasonBudgetExhausted = "budget_exhausted"
	ReasonQuotaExceeded   = "quota_exceeded" // a quota can never cover the run's next call, or the run may not pause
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
	ReasonHostError         = "host_error" // a controller, middleware, policy or driver failed
	ReasonTerminated        = "terminated"
	ReasonReset             = "reset"
)

// Result is how a run ended. It is also the data of its last event.
type Result struct {
	Status Status `json:"status"`
	Reason string `json:"reason"`
	// Error explains why the run ended, unless its status is [Completed].
	Error string `json:"error,omitempty"`
	// Text is the answer. For a stopped run, it is the last thing that the model
	// said.
	Text string `json:"text"`
	// Output is the structured answer of a run that has an output schema, or the
	// final state of a graph.
	Output json.RawMessage `json:"output,omitempty"`
	// Usage includes all the descendants of a root run. For a child run, it counts
	// only the child's own calls.
	Usage  model.Usage      `json:"usage"`
	Budget budgets.Snapshot `json:"budget"`
	// Nodes says how each node of a graph or a plan ended.
	Nodes []NodeReport `json:"nodes,omitempty"`
	// Unapplied lists the messages that the run accepted but ended before reading.
	Unapplied []Input `json:"unapplied,omitempty"`
	// Changes says which files the run and its children changed. It is nil if the run changed
	// none and has no worktree, and for a child that shares its parent's folder.
	Changes *Changes `json:"changes,omitempty"`
	// Attempts compares the attempts of a run that made several. The best is first.
	Attempts []Attempt `json:"attempts,omitempty"`
}
