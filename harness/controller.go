package harness

import (
	"context"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

// Control chooses the model role and the tools of an agent's calls. Its methods run on a worker, so
// they may do I/O. If one returns an error, the run fails.
//
// To let harness files name a type that implements it, use [ControlFactory].
type Control interface {
	// ChooseForRun is called before the run's first model call. Its choice is stored, and holds for
	// every step. It is called again only if a worker crashes before that.
	ChooseForRun(ctx context.Context, first Step) (Choice, error)
	// ChooseForStep is called before each model call, and its choice holds for that call. What it
	// leaves unset comes from the choice for the run, whose tools it can only narrow.
	ChooseForStep(ctx context.Context, step Step) (Choice, error)
}

// Controller is called before each of the agent's model calls, and can change that
// call. It is a [Control] that makes no choice for the whole run.
type Controller func(ctx context.Context, step Step) (Choice, error)

// ChooseForRun changes nothing.
func (Controller) ChooseForRun(context.Context, Step) (Choice, error) { return Choice{}, nil }

// ChooseForStep calls c.
func (c Controller) ChooseForStep(ctx context.Context, step Step) (Choice, error) {
	return c(ctx, step)
}

// Step describes the next model call to a [Control].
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

// Choice is a [Control]'s answer. The zero value changes nothing.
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
