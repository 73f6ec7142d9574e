package modelcall

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/internal/store"
)

// runChoiceRecord holds what the controller has chosen for the whole run.
const runChoiceRecord store.Record[harness.Choice] = "choice"

// askController returns the choice of the harness's controller for this step, if it has one.
func askController(ctx context.Context, env *runenv.Env, a *step.Attempt) (harness.Choice, error) {
	c := controller{env: env, attempt: a}
	switch def := env.Definition; {
	case def.Controller != nil:
		return c.ask(ctx, "step", def.Controller, harness.Choice{})
	case def.Control == nil:
		return harness.Choice{}, nil
	}
	forRun, err := c.choiceForRun(ctx)
	if err != nil {
		return forRun, err
	}
	return c.ask(ctx, "step", env.Definition.Control.ChooseForStep, forRun)
}

type controller struct {
	env     *runenv.Env
	attempt *step.Attempt
}

func (c controller) choiceForRun(ctx context.Context) (harness.Choice, error) {
	a := c.attempt
	choice, err := runChoiceRecord.Get(ctx, a.Store.Reader, a.Run.Key)
	if !errors.Is(err, store.ErrNotFound) {
		return choice, err
	}
	if choice, err = c.ask(ctx, "run", c.env.Definition.Control.ChooseForRun, harness.Choice{}); err != nil {
		return choice, err
	}
	return choice, a.Update(ctx, func(tx *store.RunTx) error {
		if _, err := runChoiceRecord.Get(ctx, tx.Reader, a.Run.Key); !errors.Is(err, store.ErrNotFound) {
			return cmp.Or(err, step.ErrSuperseded)
		}
		return runChoiceRecord.Put(ctx, tx.Tx, a.Run.Key, choice)
	})
}

// ask calls one of the controller's hooks, and lays its choice over an earlier one.
func (c controller) ask(ctx context.Context, scope string, hook harness.Controller, earlier harness.Choice) (choice harness.Choice, err error) {
	env, a := c.env, c.attempt
	account, err := a.Store.Ledger(ctx, a.Run.Key)
	if err != nil {
		return choice, err
	}
	contents, err := loadContents(ctx, env, a, "")
	if err != nil {
		return choice, err
	}
	available := env.ToolNames()
	if earlier.Tools != nil {
		// A server may have dropped one of its tools since the earlier choice.
		available = slices.DeleteFunc(available, func(name string) bool { return !slices.Contains(earlier.Tools, name) })
	}

	ctx, span := env.Worker.Telemetry.UserCode(ctx, a.Run, "controller")
	err = span.Do(func() (err error) {
		choice, err = hook(ctx, harness.Step{
			Identity: a.Run.Identity, RunID: a.Run.Key.RunID(), Round: a.Run.RunRounds,
			Messages: binding.Copy(contents.Recent), Tools: slices.Clone(available), Budget: account.Snapshot(),
		})
		if err != nil {
			return err
		}
		action, tools := actionOf(choice), len(available)
		if choice.Role == "" || choice.Role == earlier.Role {
			choice.Role, choice.Effort = earlier.Role, cmp.Or(choice.Effort, earlier.Effort)
		}
		if choice.Tools != nil {
			tools = len(choice.Tools)
		} else if earlier.Tools != nil {
			choice.Tools = available
		}
		span.Chose(scope, action, cmp.Or(choice.Role, harness.MainRole), tools)
		return nil
	})
	if err != nil {
		return choice, step.UserCodeError("the controller", err)
	}
	if choice.Stop != "" {
		return choice, step.Stop(choice.Stop, "the controller stopped the run")
	}
	return choice, checkChoice(env, choice, available)
}

// actionOf names what a choice does, for its span.
func actionOf(choice harness.Choice) string {
	switch {
	case choice.Stop != "":
		return "stop"
	case choice.Role != "" || choice.Effort != "" || choice.Tools != nil:
		return "choose"
	}
	return "keep"
}

// checkChoice fails the run if the controller has chosen what the harness does not allow.
func checkChoice(env *runenv.Env, choice harness.Choice, available []string) error {
	role := env.Definition.Models[env.RoleFor(cmp.Or(choice.Role, harness.MainRole))]
	if choice.Effort != "" && choice.Effort != role.Effort && !slices.Contains(role.Efforts, choice.Effort) {
		return step.Fail(harness.ReasonHostError, "the controller chose the effort %q, which its model role does not allow", choice.Effort)
	}
	for _, name := range choice.Tools {
		if !slices.Contains(available, name) {
			return step.Fail(harness.ReasonHostError, "the controller chose the tool %q, which is not granted, or is not among those that it chose for the run", name)
		}
	}
	for _, name := range available {
		if tool, _ := env.Tool(name); tool.Required && choice.Tools != nil && !slices.Contains(choice.Tools, name) {
			return step.Fail(harness.ReasonHostError, "the controller dropped the tool %q, which is required", name)
		}
	}
	return nil
}
