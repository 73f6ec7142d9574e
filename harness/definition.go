// Package harness defines agents: their instructions, tools, grants, policies
// and budgets. It has no I/O of its own and knows nothing of Temporal; a
// belay.Worker runs what is defined here.
package harness

import (
	"context"
	"encoding/json"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

// Definition is a kind of agent. Only ID is required.
type Definition struct {
	// ID is the name by which a run asks for this harness.
	ID          string
	Description string
	// Instructions are the start of the system prompt.
	Instructions string
	Abilities    []Ability

	// Models maps roles to models. [MainRole] carries the conversation; a run
	// may name another model for it. A role that is absent uses the main model.
	Models map[string]Model
	// Budgets are defaults, which a run's own settings replace.
	Budgets budgets.Limits
	// Limits are ceilings, which no run can raise.
	Limits Limits
	// Grants can narrow what the host grants, never widen it.
	Grants   Grants
	Policies []approvals.Policy

	Driver     Driver
	Controller Controller
	Context    ContextPolicy
	// Completion policies judge each answer in order; the first that does not
	// accept it decides. With none, every answer is accepted.
	Completion []CompletionPolicy
	// RevisionEffects lets a revision call tools. Without it the model can only
	// reword its answer.
	RevisionEffects bool

	// Root is the folder against which abilities resolve relative paths: a
	// manifest's own folder, and by default the worker's working directory.
	Root string
}

// Roles that Belay itself uses. A harness may add others.
const (
	MainRole      = "main"
	SummaryRole   = "summary"   // compaction
	FinishingRole = "finishing" // the last word of a run that is out of budget
)

// Model is the model of one role.
type Model struct {
	// Name is PROVIDER/NAME.
	Name string `json:"model,omitempty"`
	// Fallback lists the models to try, in order, when the one before stays
	// unavailable. In JSON each may be just a name.
	Fallback []Model `json:"fallback,omitempty"`
	// Price is needed only by a run with a limit on cost.
	Price *budgets.Price `json:"price,omitempty"`
	// ContextWindow defaults to the provider's figure for the model.
	ContextWindow int `json:"context_window,omitempty"`
	// MaxOutputTokens bounds one reply. The default is a quarter of the window,
	// and at most 16,384.
	MaxOutputTokens int `json:"max_output_tokens,omitempty"`
	// Effort is the [model.Request.Effort] of each call.
	Effort string `json:"effort,omitempty"`
	// Efforts lists the other efforts that a [Controller] may choose.
	Efforts []string `json:"efforts,omitempty"`
	// Temperature is the [model.Request.Temperature] of each call.
	Temperature *float64 `json:"temperature,omitempty"`
}

// Limits are the ceilings of a harness.
type Limits struct {
	// ToolRounds bounds the replies with tool calls in one turn. Zero leaves it
	// to the budgets.
	ToolRounds int `json:"max_tool_rounds,omitempty"`
	// ChildDepth bounds the nesting of subagents. Nil means 2.
	ChildDepth *int `json:"max_child_depth,omitempty"`
}

// Driver names the workflow code that decides how a run proceeds. The zero
// value is the agent loop. Others are registered with the worker.
type Driver struct {
	Name string `json:"name"`
	// Options are the driver's own to read.
	Options json.RawMessage `json:"options,omitempty"`
}

// ContextPolicy bounds what a request holds. The zero value works.
type ContextPolicy struct {
	// MaxMessages and MaxBytes bound the messages that a worker keeps in memory
	// and sends; beyond them the conversation is compacted. By default only the
	// context window bounds them.
	MaxMessages int `json:"max_messages,omitempty"`
	MaxBytes    int `json:"max_bytes,omitempty"`
	// MaxToolOutput is how many bytes of a tool's output the model sees at
	// once. The default is 16 KiB, or less in a small window.
	MaxToolOutput int `json:"max_tool_output,omitempty"`
	// Estimate replaces [model.EstimateTokens].
	Estimate func(model.Request) int `json:"-"`
}

// Controller is asked before each of the agent's model calls. It runs on a
// worker, so it may do I/O. An error fails the run.
type Controller func(ctx context.Context, step Step) (Choice, error)

// Step is what a [Controller] knows.
type Step struct {
	Identity Identity
	RunID    string
	// Round counts this run's earlier replies, so it is zero once per run.
	Round int
	// Messages is a copy of the conversation since the last compaction.
	Messages []model.Message
	// Tools names the granted tools.
	Tools  []string
	Budget budgets.Snapshot
}

// Choice is a [Controller]'s answer. The zero value changes nothing.
type Choice struct {
	// Role must be granted.
	Role string
	// Effort must be one of the role's [Model.Efforts].
	Effort string
	// Tools, unless nil, is the subset of [Step.Tools] that this step may use.
	// It must keep every tool that is [Tool.Required].
	Tools []string
	// Stop, unless empty, ends the run as stopped, with this reason.
	Stop string
}
