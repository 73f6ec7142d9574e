// Package harness defines agents: their instructions, tools, grants, policies and
// budgets. It does not depend on Temporal. A belay.Worker runs the agents that are
// defined with it.
package harness

import (
	"context"
	"encoding/json"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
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

	Driver     Driver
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
}

// Driver names the workflow code that decides how a run proceeds. The zero value
// selects the agent loop. Any other driver must be registered with the worker.
type Driver struct {
	Name string `json:"name"`
	// Options are passed to the driver unchanged.
	Options json.RawMessage `json:"options,omitempty"`
}

// ContextPolicy limits what one request to the model may hold. The zero value applies
// the defaults.
type ContextPolicy struct {
	// MaxMessages and MaxBytes limit the messages that a worker keeps in memory and
	// sends. When either limit is passed, older messages are replaced by a summary.
	// By default, the only limit is the context window.
	MaxMessages int `json:"max_messages,omitempty"`
	MaxBytes    int `json:"max_bytes,omitempty"`
	// MaxToolOutput is how many bytes of a tool's output the model sees at
	// once. The default is 16 KiB, or less in a small window.
	MaxToolOutput int `json:"max_tool_output,omitempty"`
	// Estimate replaces [model.EstimateTokens].
	Estimate func(model.Request) int `json:"-"`
}

// Controller is called before each of the agent's model calls, and can change that
// call. It runs on a worker, so it may do I/O. If it returns an error, the run fails.
type Controller func(ctx context.Context, step Step) (Choice, error)

// Step describes the next model call to a [Controller].
type Step struct {
	Identity Identity
	RunID    string
	// Round counts the earlier replies of this run. It is zero for the first call.
	Round int
	// Messages is a copy of the conversation since the last compaction.
	Messages []model.Message
	// Tools names the granted tools.
	Tools  []string
	Budget budgets.Snapshot
}

// Choice is a [Controller]'s answer. The zero value changes nothing.
type Choice struct {
	// Role selects the model to call. The role must be granted.
	Role string
	// Effort must be one of the role's [Model.Efforts].
	Effort string
	// Tools, unless nil, is the subset of [Step.Tools] that this step may use.
	// It must keep every tool that is [Tool.Required].
	Tools []string
	// Stop, if set, ends the run as stopped, and becomes the reason in its result.
	Stop string
}
