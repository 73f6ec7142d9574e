package graph

import (
	"cmp"
	"encoding/json"

	"github.com/belay/belay/harness"
)

// Agent describes a subagent. It is a child run that starts a new conversation,
// and shares the identity, workspace, policies and budget of the graph's run.
type Agent struct {
	// Prompt is a template.
	Prompt string `json:"prompt,omitempty"`
	// Harness names a harness that the worker has, or a harness file that
	// [Graph.WithHarnessFiles] reads. The default is the harness of the graph's run.
	Harness string `json:"harness,omitempty"`
	// HarnessFile is set by [Graph.WithHarnessFiles].
	HarnessFile *HarnessFile `json:"harness_file,omitempty"`
	// Model is the PROVIDER/NAME of the agent's model. Role chooses the model of one of the
	// harness's roles instead. The default is the model of the main role.
	Model string `json:"model,omitempty"`
	Role  string `json:"role,omitempty"`
	// Instructions are added to the harness's instructions.
	Instructions string `json:"instructions,omitempty"`
	// Grants restrict the agent further. It never has more grants than the graph's
	// run.
	Grants harness.Grants `json:"grants,omitzero"`
	// OutputSchema is a JSON Schema that the agent's answer must fit. The answer is
	// then available as [Result.Output].
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
	// Worktree gives the agent a git worktree of its own, on the branch [Result.Branch].
	Worktree bool `json:"worktree,omitempty"`
}

// Repeat runs a graph in a loop. Each pass starts from the state that the previous
// pass left.
type Repeat struct {
	// While is tested before each pass and after the last.
	While string `json:"while"`
	// MaxIterations is required. If While is still true after that many passes,
	// the node fails.
	MaxIterations int `json:"max_iterations"`
	// Build names a [Builder] that is registered with the worker. Set either Build or
	// Nodes.
	Build string `json:"build,omitempty"`
	Pass
}

// Pass is the graph that a [Repeat] runs each time. It is a separate type so that
// Repeat does not inherit the methods of [Graph], which would ignore the loop.
type Pass Graph

// ForEach runs a graph once for each item of a list. The node writes a list under its ID, with
// one object for each item, in the order of the items. An object holds what that item's nodes wrote.
type ForEach struct {
	// Items is an expression that gives the list, which can have up to 10,000 items.
	Items string `json:"items"`
	// As is the key of the state under which the nodes see their item. The default is "item".
	As string `json:"as,omitempty"`
	// MaxConcurrency is how many items are worked on at once. The default is 5.
	MaxConcurrency int `json:"max_concurrency,omitempty"`
	// OnFailure says what happens to the other items when one fails. The default is [Continue].
	OnFailure OnFailure `json:"on_failure,omitempty"`
	Nodes     []Node    `json:"nodes"`
}

// Key returns As, or its default.
func (f ForEach) Key() string { return cmp.Or(f.As, "item") }

// Approval asks a person to judge something. A rejection is no failure: either way the node
// completes, and its result is a [Decision].
type Approval struct {
	// Show is a template for the text that the person sees.
	Show string `json:"show"`
	// Approvers and NoSelfApproval limit who may approve, as in a [harness.Request].
	Approvers      []string `json:"approvers,omitempty"`
	NoSelfApproval bool     `json:"no_self_approval,omitempty"`
}

// Decision is the result of an approval node.
type Decision struct {
	Approved bool `json:"approved"`
	// Comment is the reason that the person gave, if any.
	Comment string `json:"comment"`
	By      string `json:"by"`
}
