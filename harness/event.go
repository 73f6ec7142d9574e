package harness

import (
	"encoding/json"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

// MaxEventBytes limits the size of an event's data. Larger data is stored as an
// artifact. The event then keeps the fields that fit, and its field "artifact" holds
// the artifact's ID.
const MaxEventBytes = 64 << 10

// Event is one entry in the log of a root run and its children.
type Event struct {
	// Seq starts at 1 and has no gaps.
	Seq         int64     `json:"seq"`
	Time        time.Time `json:"time"`
	RunID       string    `json:"run_id"`
	ParentRunID string    `json:"parent_run_id,omitempty"`
	// Type says what Data holds. Readers must skip types that they do not know.
	Type EventType       `json:"type"`
	Data json.RawMessage `json:"data"`
}

// Decode reads the event's data into data, which must point to the struct that is
// listed beside the event's type.
func (e Event) Decode(data any) error { return json.Unmarshal(e.Data, data) }

// EventType is the kind of an [Event].
type EventType string

// These are the types of event. The comment beside each names the type of its data.
const (
	RunStarted  EventType = "run.started"  // [RunStart]
	RunFinished EventType = "run.finished" // [Result]. That of the root run is the last event in the log.
	RunPaused   EventType = "run.paused"   // [Pause]. It comes again if the reason changes.
	RunResumed  EventType = "run.resumed"  // [Pause], which has now ended

	ModelStarted  EventType = "model.started"  // [ModelCall]
	TextDelta     EventType = "text.delta"     // [Delta]
	ThinkingDelta EventType = "thinking.delta" // [Delta] of the model's reasoning, if the provider shows it
	ModelRetrying EventType = "model.retrying" // [ModelRetry]. Discard the deltas of that call so far.
	ModelFinished EventType = "model.finished" // [ModelReply]

	ToolStarted  EventType = "tool.started"  // [ToolStart]
	ToolOutput   EventType = "tool.output"   // [Delta]
	ToolFinished EventType = "tool.finished" // [ToolResult]. A call that never ran has no ToolStarted.

	ApprovalRequested EventType = "approval.requested" // [Request]
	ApprovalDecided   EventType = "approval.decided"   // [Decision]
	EffectUnknown     EventType = "effect.unknown"     // [Request]
	EffectResolved    EventType = "effect.resolved"    // [Decision]

	InputRequested EventType = "input.requested" // [Request]
	InputReceived  EventType = "input.received"  // [Input]
	InputApplied   EventType = "input.applied"   // [Input]
	InputRejected  EventType = "input.rejected"  // [Input]

	ContextCompacted  EventType = "context.compacted"  // [Compaction]
	CompletionDecided EventType = "completion.decided" // [Verdict]
	Warning           EventType = "warning"            // [Notice]
)

// RunStart describes a new run.
type RunStart struct {
	Harness   string `json:"harness"`
	Task      string `json:"task"`
	Session   string `json:"session"`
	Workspace string `json:"workspace,omitempty"`
	// ForkOf is the run whose conversation this one branches from.
	ForkOf string `json:"fork_of,omitempty"`
}

// ModelCall identifies a call to a model. All its attempts have the same ID.
type ModelCall struct {
	CallID  string        `json:"call_id"`
	Model   string        `json:"model"`
	Role    string        `json:"role"`
	Purpose model.Purpose `json:"purpose"`
	// ContextWindow is the size of the model's window in tokens, or zero if it is not known.
	ContextWindow int `json:"context_window,omitempty"`
}

// Delta is the next piece of text from a model call or a tool call.
type Delta struct {
	CallID string `json:"call_id"`
	Text   string `json:"text"`
}

// ModelRetry reports that one attempt at a model call failed.
type ModelRetry struct {
	ModelCall
	Error string `json:"error"`
	// Kind is empty if the failure did not come from the provider.
	Kind model.ErrorKind `json:"kind,omitempty"`
	// Final says that no other attempt follows.
	Final bool `json:"final,omitempty"`
}

// ModelReply reports a model call that succeeded.
type ModelReply struct {
	ModelCall
	Text string `json:"text"`
	// ToolCalls omits any call whose arguments could not be read.
	ToolCalls []model.ToolCall `json:"tool_calls"`
	Stop      model.StopReason `json:"stop"`
	Usage     model.Usage      `json:"usage"`
	// Estimated is set if the provider reported no usage. Usage then holds the estimate
	// that the call was charged.
	Estimated bool          `json:"estimated,omitempty"`
	Cost      budgets.Money `json:"cost,omitempty"`
}

// ToolStart reports a tool call that was authorised and is starting.
type ToolStart struct {
	CallID    string          `json:"call_id"`
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
	Summary   string          `json:"summary,omitempty"`
	// Diff is the unified diff of a call that changes a file. It is empty if the diff is over
	// 256 KiB, or if the policies do not let the agent read that file.
	Diff string `json:"diff,omitempty"`
	// Permission is the policies' answer: "allow", or "ask" if a person agreed.
	Permission approvals.Action `json:"permission"`
	Reason     string           `json:"reason,omitempty"`
}

// ToolResult reports the end of a tool call.
type ToolResult struct {
	CallID string `json:"call_id"`
	Name   string `json:"name"`
	// Summary describes the call. It is set only if the call had no [ToolStart].
	Summary string `json:"summary,omitempty"`
	OK      bool   `json:"ok"`
	// Error has either a kind that the tool chose, or one of the Fail constants.
	Error    *Failure `json:"error,omitempty"`
	ExitCode *int     `json:"exit_code,omitempty"`
	// Preview is the start of the output. Bytes is the length of the whole output.
	Preview string `json:"preview,omitempty"`
	Bytes   int    `json:"bytes"`
	// Output is the ID of the artifact that holds the whole output. It is set if the
	// output was too long to show to the model at once.
	Output string `json:"output_artifact,omitempty"`
	// Arguments is set only for a call that no model made and that never started,
	// because no other event holds the arguments of such a call.
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// These are the kinds of [Failure] that Belay itself gives to a call.
const (
	FailUnknownTool      = "unknown_tool"
	FailInvalidArguments = "invalid_arguments"
	FailDenied           = "denied"
	FailBudget           = "budget_exhausted"
	FailNotStarted       = "not_started"
	FailUnknown          = "unknown" // the effect may or may not have happened
	FailTimeout          = "timeout"
	FailSkipped          = "skipped"
	FailTool             = "tool_error" // the tool returned a plain error
)

// Decision is the answer to a [Request].
type Decision struct {
	// ID is the ID of the request.
	ID        string          `json:"id"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`

	Approved bool `json:"approved"`
	// Edited says that the person changed the arguments. Arguments holds the new ones.
	Edited bool `json:"edited,omitempty"`
	// ForSession extends an approval to the request's scope.
	ForSession bool `json:"for_session,omitempty"`
	// Final makes a denial stop the run.
	Final  bool       `json:"final,omitempty"`
	As     Resolution `json:"as,omitempty"`
	Text   string     `json:"text,omitempty"`
	Reason string     `json:"reason,omitempty"`

	// By is who decided: a user, or "belay" when the request expired or its run ended. For a
	// signal that names nobody it is "temporal", followed by a colon and Sender if that is known.
	By string `json:"by"`
	// Sender is the identity that Temporal recorded for a signal that did not come from Belay's client.
	Sender string    `json:"sender,omitempty"`
	At     time.Time `json:"at"`
}

// Input is a signal that a run received.
type Input struct {
	ID string `json:"id"`
	// Mode is the signal's name, such as "steer" or "follow_up".
	Mode      string `json:"mode"`
	Text      string `json:"text,omitempty"`
	RequestID string `json:"request_id,omitempty"`
	// Reason and Message come from the [Rejection], if the run rejected the input.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Compaction reports that older messages were replaced by a summary.
type Compaction struct {
	TokensBefore int `json:"tokens_before"`
	TokensAfter  int `json:"tokens_after"`
	// Archive is the ID of the artifact that holds the replaced messages.
	Archive  string `json:"archive"`
	Messages int    `json:"messages"`
	SHA256   string `json:"sha256"`
}

// Notice is something that the user should know.
type Notice struct {
	Message string `json:"message"`
}
