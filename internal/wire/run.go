// Package wire defines the names and payloads that workflows, activities and clients
// exchange through Temporal. All of them are recorded in histories. Keep payloads
// small, and never change a name's string or a JSON tag, because old histories must
// stay readable.
//
// run.go lists the activities of a run, and step.go defines the envelope that all
// their inputs and results share.
package wire

import (
	"time"

	"github.com/belay/belay/harness"
)

// RunWorkflow is the workflow type of every run, whether it is a root or a child.
const RunWorkflow = "belay.Run"

// AgentDriver is the name of the default driver, the agent loop.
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
	// ActiveTimeout is that of the root run, even in a child.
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

// Child is a child run that a driver starts.
type Child struct {
	Name         string         `json:"name,omitempty"`
	Harness      string         `json:"harness,omitempty"`
	Instructions string         `json:"instructions,omitempty"`
	Prompt       []Text         `json:"prompt"`
	Grants       harness.Grants `json:"grants,omitzero"`
}
