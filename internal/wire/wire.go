// Package wire holds what workflows, activities and clients say to each other
// through Temporal. All of it is recorded in histories, so it stays small, and a
// change must leave old histories readable.
package wire

import (
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/model"
)

// RunWorkflow is the workflow type of every run, root or child.
const RunWorkflow = "belay.Run"

// AgentDriver is the driver of a definition that names none.
const AgentDriver = "agent"

// The activities of a run, each with its input and result.
const (
	Begin               = "belay.Begin"      // struct{} → RunSettings
	CallModel           = "belay.CallModel"  // ModelCall → Reply
	CallTool            = "belay.CallTool"   // ToolCall → ToolResult
	EndTurn             = "belay.EndTurn"    // Answer → EndTurnResult
	JudgeFinishingReply = "belay.JudgeLast"  // FinishingReply → Outcome
	Append              = "belay.Append"     // AppendInput → struct{}
	TakeInput           = "belay.TakeInput"  // struct{} → []Text
	Ask                 = "belay.Ask"        // Question → Asked
	StartChild          = "belay.StartChild" // Child → Key
	JoinChild           = "belay.JoinChild"  // Key → Outcome
	Read                = "belay.Read"       // Text → string
	Budget              = "belay.Budget"     // struct{} → budgets.Snapshot
	History             = "belay.History"    // int → []HistoryMessage
	Receive             = "belay.Receive"    // Delivery → []WakeUp
	Withdraw            = "belay.Withdraw"   // Cancelled → struct{}
	Finish              = "belay.Finish"     // Outcome → Outcome
	Ping                = "belay.Ping"       // struct{} → struct{}
)

// StepInput is the input of every activity of a run. The run is the one whose
// workflow scheduled it.
type StepInput[In any] struct {
	// Step numbers the operation within the run, and with the run makes its
	// idempotency key. An operation that has to wait is scheduled again with
	// the same step.
	Step int `json:"step"`
	// Resume counts those waits.
	Resume int `json:"resume,omitempty"`
	// Requeued counts the times that it was scheduled again only to reach another
	// worker. Temporal numbers the attempts afresh each time.
	Requeued int `json:"requeued,omitempty"`
	// Expired says that the request last waited for ran out of time.
	Expired bool `json:"expired,omitempty"`
	// Origin is the Temporal run that began this history. It differs from the
	// one executing only after a reset.
	Origin string `json:"origin,omitempty"`
	In     In     `json:"in,omitzero"`
}

// StepResult is the result of every activity of a run.
type StepResult[Out any] struct {
	// Wait, if set, takes the place of Out.
	Wait *Wait `json:"wait,omitempty"`
	Out  Out   `json:"out,omitzero"`
	// Wake holds the operations, of any run of the tree, whose turn has come.
	Wake []WakeUp `json:"wake,omitempty"`
}

// Wait is what a workflow must wait for before it schedules an operation again.
// With no field set, that is a short pause, as for budget that others hold.
// Activities return it as an error.
type Wait struct {
	// Request is the ID of a request that a person must answer.
	Request string              `json:"request,omitempty"`
	Kind    harness.RequestKind `json:"kind,omitempty"`
	// Queued marks a question that waits behind another. Its time begins when it
	// is woken under the name [WakeUpName] its ID.
	Queued bool `json:"queued,omitempty"`
	// Tool and Subject say in a few words what the request is about.
	Tool    string `json:"tool,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Timeout is how long the request stays open; zero is for ever.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Turn is the name under which the operation is woken when there is room for
	// it under the admission limit. It looks again after Timeout in any case.
	Turn string `json:"turn,omitempty"`
	// Child is a run to execute.
	Child runid.Key `json:"child,omitempty"`
	// Provider is set if a model call's turn at that provider comes after Timeout.
	Provider string `json:"provider,omitempty"`
	// Queue is the task queue of the workers that hold the run's workspace, where
	// the operation has to go.
	Queue string `json:"queue,omitempty"`
}

func (w *Wait) Error() string { return "the operation has to wait" }

// WakeUpName returns the name under which a step or a question that waits for its
// turn is woken.
func WakeUpName(id string) string { return "(turn " + id + ")" }

// Text is text that the run keeps in the store, or with no Ref a literal.
type Text struct {
	Ref     string `json:"ref,omitempty"`
	Preview string `json:"preview,omitempty"`
}

// MaxPreviewBytes bounds what history shows of stored text.
const MaxPreviewBytes = 256

// EndingError is the type of the application error with which an activity ends
// its run. Its detail is an [Outcome].
const EndingError = "belay.Ending"

// RetryError is the type of the application error with which an activity asks for
// another attempt. Its message is a preview.
const RetryError = "belay.Retry"

// Outcome is how a run ends.
type Outcome struct {
	Status harness.Status `json:"status"`
	Reason string         `json:"reason"`
	Error  Text           `json:"error,omitzero"`
	Text   Text           `json:"text,omitzero"`
}

// RunSettings is what a workflow needs to know of its run.
type RunSettings struct {
	Driver  string `json:"driver,omitempty"`
	Options Text   `json:"options,omitzero"`
	Task    Text   `json:"task,omitzero"`

	Deadline time.Time `json:"deadline,omitzero"`
	// ActiveTimeout is the root's, in a child too.
	ActiveTimeout time.Duration `json:"active_timeout,omitempty"`
	InputTimeout  time.Duration `json:"input_timeout,omitempty"`

	HeartbeatTimeout time.Duration `json:"heartbeat_timeout"`
	// MaxHistoryEvents is the length at which the workflow continues as new.
	MaxHistoryEvents int `json:"max_history_events"`

	// WorkspaceQueue is set if only some workers hold the run's workspace.
	WorkspaceQueue string `json:"workspace_queue,omitempty"`
	// Index is set if the namespace has Belay's search attributes.
	Index *Index `json:"index,omitempty"`
}

// ModelCall asks for a reply. A control call has its own instructions and
// prompt; the others continue the conversation.
type ModelCall struct {
	Purpose      model.Purpose `json:"purpose,omitempty"`
	Role         string        `json:"role,omitempty"`
	Instructions string        `json:"instructions,omitempty"`
	Prompt       []Text        `json:"prompt,omitempty"`
}

// Reply is what a model answered.
type Reply struct {
	Text  Text   `json:"text,omitzero"`
	Calls []Call `json:"calls,omitempty"`
	// Truncated marks a control reply that did not end of its own accord.
	Truncated bool `json:"truncated,omitempty"`
	// Again says that the reply was of no use as it stands, and that the
	// conversation is ready for another call.
	Again bool `json:"again,omitempty"`
	// Ending is set if the reply ends the run.
	Ending *Outcome `json:"ending,omitempty"`
}

// Call is a tool call that a model asked for.
type Call struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
	// Subject is a few words from the arguments, such as the path.
	Subject  string `json:"subject,omitempty"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// ToolCall dispatches a model's call by its ID, or else a driver's own.
type ToolCall struct {
	ID        string `json:"id,omitempty"`
	Tool      string `json:"tool,omitempty"`
	Arguments Text   `json:"arguments,omitzero"`
}

// ToolResult is the end of a call.
type ToolResult struct {
	// Failure is the kind of the failure, or empty.
	Failure string `json:"failure,omitempty"`
	Text    Text   `json:"text,omitzero"`
	// Fingerprint is the same for the same call with the same result.
	Fingerprint string `json:"fingerprint"`
	// Ending is set if the call ends the run.
	Ending *Outcome `json:"ending,omitempty"`
}

// Answer is a reply that may end its turn.
type Answer struct {
	Text Text `json:"text"`
}

// FinishingReply is the finishing reply of a run that is ending.
type FinishingReply struct {
	Ending Outcome `json:"ending"`
	Text   Text    `json:"text"`
}

// Cancelled is a step that was cancelled, with the model's call that it
// dispatched or the child that it ran.
type Cancelled struct {
	Step  int       `json:"step"`
	Call  string    `json:"call,omitempty"`
	Child runid.Key `json:"child,omitempty"`
}

// EndTurnResult says what follows an answer.
type EndTurnResult struct {
	// More is true if the conversation holds something new for the model.
	More bool `json:"more,omitempty"`
}

// AppendInput is a message that a driver adds to the conversation.
type AppendInput struct {
	Role model.Role `json:"role"`
	Text []Text     `json:"text"`
}

// HistoryMessage is a message of the conversation.
type HistoryMessage struct {
	Role model.Role `json:"role"`
	Text Text       `json:"text"`
}

// Question is a driver's question to the user.
type Question struct {
	Text    []Text   `json:"text"`
	Choices []string `json:"choices,omitempty"`
}

// Asked is the user's reply.
type Asked struct {
	Text Text `json:"text"`
	// Choice is the index of the reply among the question's choices, or -1.
	Choice int `json:"choice"`
}

// Child is a child run that a driver starts.
type Child struct {
	Name         string         `json:"name,omitempty"`
	Harness      string         `json:"harness,omitempty"`
	Instructions string         `json:"instructions,omitempty"`
	Prompt       []Text         `json:"prompt"`
	Grants       harness.Grants `json:"grants,omitzero"`
}

// Delivery is a batch of signals, in the order of their arrival.
type Delivery struct {
	Signals []RawSignal `json:"signals"`
}

// RawSignal is a signal as it arrived.
type RawSignal struct {
	Name string `json:"name"`
	// Payload is bytes because it may be anything, and base64 bounds its growth.
	Payload []byte `json:"payload,omitempty"`
	// Refusal is set if the workflow already found fault with it.
	Refusal *harness.Rejection `json:"refusal,omitempty"`
}

// WakeUp is a request that a signal answered.
type WakeUp struct {
	Request string    `json:"request"`
	Owner   runid.Key `json:"owner"`
}
