// Package harness defines agents: their instructions, tools, grants, policies and
// budgets. It does not depend on Temporal. A belay.Worker runs the agents that are
// defined with it.
package harness

import (
	"encoding/json"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
)

// Definition describes one kind of agent, which Belay calls a harness. Only ID is
// required.
type Definition struct {
	// ID is the name by which a run asks for this harness.
	ID          string
	Description string
	// Instructions are the start of the system prompt.
	Instructions string
	Abilities    []Ability

	// Models maps each role to its model. The model of [MainRole] holds the
	// conversation, and a run may name another model for that role. A role that is
	// not in the map uses the main model.
	Models map[string]Model
	// Budgets are the default budgets of a run. A request can override them.
	Budgets budgets.Limits
	// Limits apply to every run, and a request cannot raise them.
	Limits Limits
	// Grants can narrow the worker's grants, but cannot widen them.
	Grants   Grants
	Policies []approvals.Policy

	Driver Driver
	// Set at most one of Control and Controller. Only a Control can choose once for the whole run,
	// and be written in a harness file.
	Control    Control
	Controller Controller
	Context    ContextPolicy
	// Completion lists the policies that judge each answer, in order. The first one
	// that does not accept the answer decides what happens. If the list is empty,
	// every answer is accepted.
	Completion []CompletionPolicy
	// RevisionEffects lets the model call tools while it revises an answer that was
	// not accepted. Without it, the model can only reword the answer.
	RevisionEffects bool
	// Setup is a shell command that prepares a new worktree, such as "npm ci". It runs in the
	// sandbox, with the network, before the first model call. The run fails if it does.
	Setup string

	// Root is the folder against which abilities resolve relative paths. For a
	// manifest, it is the folder of the file. The default is the worker's working
	// directory.
	Root string
}

// Limits are the bounds of a harness that no request can raise.
type Limits struct {
	// ToolRounds is the most replies with tool calls that one turn may have. With
	// zero, only the budgets limit them.
	ToolRounds int `json:"max_tool_rounds,omitempty"`
	// ChildDepth is how deeply subagents may be nested. Nil means 2.
	ChildDepth *int `json:"max_child_depth,omitempty"`
	// ToolSeconds is the longest that one call of any tool or graph function may take. With
	// zero, only [Tool.Timeout] limits it.
	ToolSeconds int `json:"max_tool_seconds,omitempty"`
}

// Driver names the workflow code that decides how a run proceeds. The zero value
// selects the agent loop. Any other driver must be registered with the worker.
type Driver struct {
	Name string `json:"name"`
	// Version selects among the drivers of that name, and must match exactly.
	Version int `json:"version,omitempty"`
	// Options are passed to the driver unchanged.
	Options json.RawMessage `json:"options,omitempty"`
}
