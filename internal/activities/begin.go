package activities

import (
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/roots"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/window"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// begin checks a run, pins its definition and starts its first turn.
func (o *op) begin(ctx context.Context, _ struct{}) (plan wire.Plan, err error) {
	if err := o.bindAtWorkspace(ctx); err != nil {
		return plan, err
	}
	b := o.bound
	if b.spec.Verify != "" && !slices.Contains(b.ToolNames(), "shell") {
		return plan, invalid("a verify command needs the shell tool, which harness %q does not have", b.def.ID)
	}
	input, request, err := o.firstMessage(ctx)
	if err != nil {
		return plan, err
	}

	plan, err = once(ctx, o, func(tx *store.RunTx) (plan wire.Plan, err error) {
		if o.run.Key.Depth() == 0 {
			tx.Ledger.Limits = b.limits()
		}
		if tx.Run.Status == harness.Cancelling { // before there was a workflow to tell
			return plan, &ending{harness.Cancelled, harness.ReasonCancelled, "the run was cancelled"}
		}
		tx.Run.Begun = true
		pin := b.pin
		pin.Driver = b.def.Driver.Name
		if err := store.PinRecord.Put(ctx, tx.Tx, o.run.Key, pin); err != nil {
			return plan, err
		}
		if err := startTurn(ctx, tx, input, request); err != nil {
			return plan, err
		}
		warnings := b.Warnings
		if o.run.Key.Depth() > 0 && b.spec.Inherits {
			warnings = nil // The parent has given them.
		}
		if b.pin.Chosen {
			chosen := "no model was named, so this run uses " + b.def.Models[harness.MainRole].Name + " because " + b.pin.ChosenBecause
			warnings = append([]string{chosen}, warnings...)
		}
		if err := tx.Warn(ctx, warnings...); err != nil {
			return plan, err
		}
		return o.plan(ctx, tx, request)
	})
	if err != nil {
		return plan, err
	}
	return plan, o.brief(ctx)
}

func (o *op) plan(ctx context.Context, tx *store.RunTx, request string) (plan wire.Plan, err error) {
	spec := o.bound.spec
	plan = wire.Plan{
		Driver: o.bound.def.Driver.Name, ActiveTimeout: spec.ActiveTimeout, InputTimeout: spec.InputTimeout,
		HeartbeatTimeout: o.config.HeartbeatTimeout, MaxHistoryEvents: o.config.MaxHistoryEvents,
	}
	if root, held := o.heldRoot(o.run); held {
		plan.WorkspaceQueue = root.Queue(o.config.TaskQueue)
	}
	if o.indexed.Load() {
		plan.Index = &wire.Index{Harness: o.run.Harness, Session: o.run.Identity.Session}
	}
	if spec.Timeout > 0 {
		plan.Deadline = o.run.CreatedAt.Add(spec.Timeout)
	}
	if plan.Task, err = o.keep(ctx, tx, "task", request); err != nil {
		return plan, err
	}
	plan.Options, err = o.keep(ctx, tx, "options", string(o.bound.def.Driver.Options))
	return plan, err
}

func (s setup) limits() budgets.Limits {
	return s.spec.Budgets.Or(s.def.Budgets).Within(s.spec.Ceiling)
}

// check refuses a run that could not work, before anything is bound.
func (o *op) check(ctx context.Context, s setup) error {
	if _, err := s.def.Describe(); err != nil {
		return invalid("%v", err)
	}
	if err := o.config.Confinement.refuseExcess(o.run, s); err != nil {
		return err
	}
	limits := s.limits()
	if o.run.Key.Depth() > 0 {
		ledger, err := o.store.Ledger(ctx, o.run.Key)
		if err != nil {
			return err
		}
		limits = ledger.Limits
	} else if err := limits.Validate(); err != nil {
		return invalid("%v", err)
	}
	if err := roots.CheckWorkspace(s.spec.Workspace); err != nil {
		return invalid("on the worker, %v", err)
	}

	for _, role := range s.def.Models {
		for _, m := range slices.Concat([]harness.Model{role}, role.Fallback) {
			if m.Name == "" {
				continue
			}
			provider, _, err := providers.Split(m.Name)
			if err != nil {
				return invalid("%v", err)
			}
			if o.config.Providers[provider] == nil {
				return invalid("model %q: the worker has no provider %q; it has %s", m.Name, provider, sortedKeys(o.config.Providers))
			}
			if m.Price == nil && limits.Cost != nil && *limits.Cost != budgets.Unlimited {
				return invalid("the run has a limit on cost, but model %q has no price: Belay's catalogue lacks one, so set it in the harness or under prices in config.yaml", m.Name)
			}
		}
	}
	return nil
}

// firstMessage returns the run's first message and the request that it stands
// for. A fork with no task of its own takes up the request of its base.
func (o *op) firstMessage(ctx context.Context) (input []model.Part, request string, err error) {
	spec := o.bound.spec
	if len(spec.Input) > 0 || o.run.Base == "" {
		return spec.Input, spec.Task(), nil
	}
	for n := 1; ; n++ {
		turn, err := store.TurnRecord(n).Get(ctx, o.store.Reader, o.run.Base)
		if errors.Is(err, store.ErrNotFound) || n > 1 && turn.Position >= o.run.BaseLength {
			break
		} else if err != nil {
			return nil, "", err
		}
		request = turn.Request
	}
	last, err := o.store.Entries(ctx, o.run, max(o.run.BaseLength-1, 0), o.run.BaseLength)
	if len(last) == 1 && last[0].Role == model.Assistant {
		input = model.NewMessage(model.User, "Carry on with the task from where you stopped.").Parts
	}
	return input, request, err
}

const turnContextRecord store.Record[window.TurnContext] = "brief"

// startTurn puts a new request of the user's into the conversation.
func startTurn(ctx context.Context, tx *store.RunTx, input []model.Part, request string) error {
	turnContext, err := nextTurnContext(ctx, tx, request)
	if err != nil {
		return err
	}
	tx.Run.Turn++
	tx.Run.ToolRounds, tx.Run.Revising = 0, false
	if err := store.TurnRecord(tx.Run.Turn).Put(ctx, tx.Tx, tx.Run.Key, store.Turn{Position: tx.Run.Length, Request: request}); err != nil {
		return err
	}
	if len(input) > 0 {
		if _, err := say(ctx, tx, model.Message{Role: model.User, Parts: input}); err != nil {
			return err
		}
	}
	return turnContextRecord.Put(ctx, tx.Tx, tx.Run.Key, turnContext)
}

// nextTurnContext carries the context of the conversation's previous turn over
// to a new one. That turn may belong to the run that this run continues.
func nextTurnContext(ctx context.Context, tx *store.RunTx, request string) (window.TurnContext, error) {
	fresh := window.TurnContext{Preface: window.Preface{Request: request}}
	previous := *tx.Run
	if tx.Run.Turn == 0 && tx.Run.BaseLength > 0 {
		var err error
		if previous, err = tx.Tx.Run(ctx, tx.Run.Base); err != nil {
			return fresh, err
		}
		tx.Run.Omitted = slices.DeleteFunc(previous.Omitted, func(o store.Omission) bool { return o.Position >= tx.Run.BaseLength })
	}
	// With another harness or another summary, no request could match the cache.
	if previous.Briefed == 0 || previous.Harness != tx.Run.Harness || previous.Cut != tx.Run.Cut {
		return fresh, nil
	}
	last, err := turnContextRecord.Get(ctx, tx.Reader, previous.Key)
	return last.NextTurn(tx.Run.Length, request), err
}

// brief loads the context sources, if that is still to do for this turn.
func (o *op) brief(ctx context.Context) error {
	number := o.run.Turn
	if o.run.Briefed == number {
		return nil
	}
	turn, err := store.TurnRecord(number).Get(ctx, o.store.Reader, o.run.Key)
	if err != nil {
		return err
	}
	turnContext, err := turnContextRecord.Get(ctx, o.store.Reader, o.run.Key)
	if err != nil {
		return err
	}
	loaded := o.bound.Load(ctx, turn.Request, o.bound.estimate)
	turnContext = turnContext.Loaded(turn.Position, window.Reference{Sources: loaded.Sources, TaskState: loaded.TaskState})
	return o.update(ctx, func(tx *store.RunTx) error {
		if tx.Run.Briefed >= number {
			return nil
		}
		tx.Run.Briefed = number
		if err := tx.Warn(ctx, loaded.Warnings...); err != nil {
			return err
		}
		return turnContextRecord.Put(ctx, tx.Tx, o.run.Key, turnContext)
	})
}
