package activities

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/assembly"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	finishingOutputTokens = 1024
	finishingPrompt       = "The budget for this run is used up, and no more tools can run. " +
		"Say briefly what is done, what is not, and what should happen next."
)

// callModel makes one of a driver's model calls.
func (o *op) callModel(ctx context.Context, in wire.ModelCall) (wire.Reply, error) {
	if err := o.bind(ctx); err != nil {
		return wire.Reply{}, err
	}
	if in.Purpose == model.ForControl {
		return o.callControlModel(ctx, in)
	}
	state, err := store.OrZero(o.modelRecord("").Get(ctx, o.store.Reader, o.run.Key))
	if err != nil || state.Done {
		return state.Result, err
	}
	if in.Purpose == model.ForFinishing {
		return o.callFinishingModel(ctx)
	}
	return o.callAgentModel(ctx)
}

func (o *op) callAgentModel(ctx context.Context) (wire.Reply, error) {
	if err := o.catchUp(ctx); err != nil {
		return wire.Reply{}, err
	}
	choice, err := o.choose(ctx)
	if err != nil {
		return wire.Reply{}, err
	}
	builder := &requestBuilder{op: o, tools: func(all []model.ToolSpec) []model.ToolSpec {
		if choice.Tools == nil {
			return all
		}
		// A controller's choice is exact, so it includes tools that a search has not found.
		return slices.DeleteFunc(slices.Clone(o.bound.Specs), func(s model.ToolSpec) bool { return !slices.Contains(choice.Tools, s.Name) })
	}}
	var (
		said     *model.Message
		callable []model.ToolSpec
	)
	state, err := o.generate(ctx, generation{
		role: cmp.Or(choice.Role, harness.MainRole), purpose: model.ForAgent, conversation: builder,
		build: func(ctx context.Context, t target) (model.Request, error) {
			req, err := builder.build(ctx, t)
			req.Effort, callable = choice.Effort, req.Tools
			if choice.Tools == nil && !o.bound.RewritesRequests() {
				callable = o.bound.Specs // Nothing was withheld, so a tool that no search has found can run too.
			}
			return req, err
		},
		commit: func(ctx context.Context, tx *store.RunTx, t target, reply model.Reply) (wire.Reply, error) {
			said = &reply.Message
			return o.accept(ctx, tx, t, reply, callable)
		},
	})
	if err == nil && said != nil {
		o.bound.Observe(ctx, *said)
	}
	return state.Result, err
}

// catchUp readies the conversation for a call: every earlier call gets a result,
// and waiting steering messages enter.
func (o *op) catchUp(ctx context.Context) error {
	steering, err := o.store.QueuedInputs(ctx, o.run.Key, wire.SignalSteer)
	if err != nil {
		return err
	}
	open, err := o.store.OpenCalls(ctx, o.run.Key)
	if err != nil || len(steering) == 0 && len(open) == 0 && !o.run.Answered {
		return err
	}
	return o.update(ctx, func(tx *store.RunTx) error {
		state, err := store.OrZero(o.modelRecord("").Get(ctx, tx.Reader, o.run.Key))
		if err != nil {
			return err
		}
		if state.Done {
			return errSuperseded
		}
		tx.Run.Answered = false
		if err := closeRound(ctx, tx); err != nil {
			return err
		}
		_, err = o.applySteering(ctx, tx)
		return err
	})
}

// choose asks the controller, if there is one, and checks its choice.
func (o *op) choose(ctx context.Context) (choice harness.Choice, err error) {
	b := o.bound
	if b.def.Controller == nil {
		return choice, nil
	}
	ledger, err := o.store.Ledger(ctx, o.run.Key)
	if err != nil {
		return choice, err
	}
	contents, err := o.contents(ctx, "")
	if err != nil {
		return choice, err
	}
	ctx, step := o.config.Telemetry.Host(ctx, o.run, "controller")
	if err := step.Do(func() (err error) {
		choice, err = b.def.Controller(ctx, harness.Step{
			Identity: o.run.Identity, RunID: o.run.Key.RunID(), Round: o.run.RunRounds,
			Messages: assembly.Copy(contents.Recent), Tools: b.ToolNames(), Budget: ledger.Snapshot(),
		})
		return err
	}); err != nil {
		return choice, hostError("the controller", err)
	}
	if choice.Stop != "" {
		return choice, stop(choice.Stop, "the controller stopped the run")
	}

	role := b.def.Models[b.roleFor(cmp.Or(choice.Role, harness.MainRole))]
	if choice.Effort != "" && choice.Effort != role.Effort && !slices.Contains(role.Efforts, choice.Effort) {
		return choice, fail(harness.ReasonHostError, "the controller chose the effort %q, which its model role does not allow", choice.Effort)
	}
	granted := b.ToolNames()
	for _, name := range choice.Tools {
		if !slices.Contains(granted, name) {
			return choice, fail(harness.ReasonHostError, "the controller chose the tool %q, which is not granted", name)
		}
	}
	for _, name := range granted {
		if tool, _ := b.Tool(name); tool.Required && choice.Tools != nil && !slices.Contains(choice.Tools, name) {
			return choice, fail(harness.ReasonHostError, "the controller dropped the tool %q, which is required", name)
		}
	}
	return choice, nil
}

// callFinishingModel asks for the run's last word. A reply that is cut off or
// calls a tool is paid for and dropped.
func (o *op) callFinishingModel(ctx context.Context) (wire.Reply, error) {
	if err := o.update(ctx, func(tx *store.RunTx) error { return closeRound(ctx, tx) }); err != nil {
		return wire.Reply{}, err
	}
	role := o.bound.roleFor(harness.FinishingRole)
	builder := &requestBuilder{op: o, extra: []model.Message{model.NewMessage(model.User, finishingPrompt)}}
	builder.tools = func(all []model.ToolSpec) []model.ToolSpec {
		if role != harness.MainRole {
			return nil
		}
		return all // They cannot run, but without them the request would miss the cache.
	}
	state, err := o.generate(ctx, generation{
		role: role, purpose: model.ForFinishing, conversation: builder,
		build: func(ctx context.Context, t target) (model.Request, error) {
			t.maxOutput = t.outputFor(finishingOutputTokens)
			req, err := builder.build(ctx, t)
			req.MaxOutputTokens = finishingOutputTokens
			return req, err
		},
		commit: func(ctx context.Context, tx *store.RunTx, _ target, reply model.Reply) (wire.Reply, error) {
			if reply.Stop != model.Complete || len(reply.Message.Calls) > 0 {
				return wire.Reply{Truncated: true}, nil
			}
			// The exchange stays out of the transcript: a run that goes on from
			// here has budget again.
			text, err := o.keep(ctx, tx, "reply", reply.Message.Text())
			return wire.Reply{Text: text}, err
		},
	})
	return state.Result, err
}

func (o *op) callControlModel(ctx context.Context, in wire.ModelCall) (wire.Reply, error) {
	text, err := o.text(ctx, in.Prompt...)
	if err != nil {
		return wire.Reply{}, err
	}
	reply, err := o.consult(ctx, "control", cmp.Or(in.Role, harness.MainRole), model.ForControl, prompt(in.Instructions, text))
	if err != nil {
		return wire.Reply{}, err
	}
	return once(ctx, o, func(tx *store.RunTx) (wire.Reply, error) {
		text, err := o.keep(ctx, tx, "reply", reply.Message.Text())
		return wire.Reply{Text: text, Truncated: reply.Stop != model.Complete || len(reply.Message.Calls) > 0}, err
	})
}
