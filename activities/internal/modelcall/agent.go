package modelcall

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// prepareAgentCall readies the conversation for the agent's next call, and lets the
// harness's controller choose the role, the effort and the tools.
func (c *call) prepareAgentCall(ctx context.Context) (err error) {
	if err := c.prepareConversation(ctx); err != nil {
		return err
	}
	if c.choice, err = askController(ctx, c.env, c.attempt); err != nil {
		return err
	}
	c.purpose, c.role = model.ForAgent, cmp.Or(c.choice.Role, harness.MainRole)
	return nil
}

// prepareConversation gives every earlier tool call a result, and adds the queued
// steering messages. Usually there is nothing to do, and then it writes nothing.
func (c *call) prepareConversation(ctx context.Context) error {
	a := c.attempt
	steering, err := a.Store.QueuedInputs(ctx, a.Run.Key, wire.SignalSteer)
	if err != nil {
		return err
	}
	open, err := a.Store.OpenCalls(ctx, a.Run.Key)
	if err != nil || len(steering) == 0 && len(open) == 0 && !a.Run.Answered {
		return err
	}
	return a.Update(ctx, func(tx *store.RunTx) error {
		stored, err := store.OrZero(c.record.Get(ctx, tx.Reader, a.Run.Key))
		if err != nil {
			return err
		}
		if stored.Done {
			return step.ErrSuperseded
		}
		tx.Run.Answered = false
		if err := transcript.CloseRound(ctx, tx); err != nil {
			return err
		}
		_, err = transcript.ApplySteering(ctx, a, tx)
		return err
	})
}

// askController returns the choice of the harness's controller, if it has one.
func askController(ctx context.Context, env *runenv.Env, a *step.Attempt) (choice harness.Choice, err error) {
	controller := env.Definition.Controller
	if controller == nil {
		return choice, nil
	}
	account, err := a.Store.Ledger(ctx, a.Run.Key)
	if err != nil {
		return choice, err
	}
	contents, err := loadContents(ctx, env, a, "")
	if err != nil {
		return choice, err
	}
	ctx, span := env.Worker.Telemetry.UserCode(ctx, a.Run, "controller")
	err = span.Do(func() (err error) {
		choice, err = controller(ctx, harness.Step{
			Identity: a.Run.Identity, RunID: a.Run.Key.RunID(), Round: a.Run.RunRounds,
			Messages: binding.Copy(contents.Recent), Tools: env.ToolNames(), Budget: account.Snapshot(),
		})
		return err
	})
	if err != nil {
		return choice, step.UserCodeError("the controller", err)
	}
	if choice.Stop != "" {
		return choice, step.Stop(choice.Stop, "the controller stopped the run")
	}
	return choice, checkChoice(env, choice)
}

// checkChoice fails the run if the controller has chosen what the harness does not allow.
func checkChoice(env *runenv.Env, choice harness.Choice) error {
	role := env.Definition.Models[env.RoleFor(cmp.Or(choice.Role, harness.MainRole))]
	if choice.Effort != "" && choice.Effort != role.Effort && !slices.Contains(role.Efforts, choice.Effort) {
		return step.Fail(harness.ReasonHostError, "the controller chose the effort %q, which its model role does not allow", choice.Effort)
	}
	granted := env.ToolNames()
	for _, name := range choice.Tools {
		if !slices.Contains(granted, name) {
			return step.Fail(harness.ReasonHostError, "the controller chose the tool %q, which is not granted", name)
		}
	}
	for _, name := range granted {
		if tool, _ := env.Tool(name); tool.Required && choice.Tools != nil && !slices.Contains(choice.Tools, name) {
			return step.Fail(harness.ReasonHostError, "the controller dropped the tool %q, which is required", name)
		}
	}
	return nil
}
