package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// childSpec returns the spec of a subagent: its parent's, but for the task.
func (o *op) childSpec(task harness.Task) (store.Spec, error) {
	if o.bound.childDepth <= 0 {
		return store.Spec{}, errors.New("subagents cannot be nested any deeper")
	}
	spec := o.bound.spec.Inherited()
	spec.Input = model.NewMessage(model.User, task.Prompt).Parts
	if len(spec.Input) == 0 {
		return spec, errors.New("the subagent's prompt is empty")
	}
	spec.Subagent, spec.Inherits = true, task.Harness == ""
	spec.Harness, spec.Instructions, spec.Grants = cmp.Or(task.Harness, spec.Harness), task.Instructions, task.Grants
	spec.AdmissionLimit = cmp.Or(spec.AdmissionLimit, o.slots)
	return spec, nil
}

func subagentName(callID string) string { return "task-" + callID }

// delegate has the workflow run a subagent, and makes its answer the call's result.
func (d *dispatcher) delegate(ctx context.Context, task harness.Task) error {
	spec, err := d.childSpec(task)
	if err != nil {
		return refuse(harness.FailDenied, "The task was not started: "+err.Error()+".", "Do it yourself.")
	}
	name := subagentName(d.call.ID)
	child, launched := d.run.Key.Child(name), store.Record[ticket]("launch/"+name)

	var result *harness.Result
	if err := d.update(ctx, func(tx *store.RunTx) error {
		at, err := launched.Get(ctx, tx.Reader, d.run.Key)
		switch {
		case errors.Is(err, store.ErrNotFound):
			if _, err := tx.CreateChild(ctx, name, spec); err != nil {
				return err
			}
			return launched.Put(ctx, tx.Tx, d.run.Key, d.ticket)
		case err == nil && at.Resume < d.ticket.Resume:
			// The workflow has waited for the child since.
			result = new(harness.Result)
			*result, err = d.childResult(ctx, tx, child)
		}
		return err
	}); err != nil {
		return err
	}
	if result == nil {
		return &wire.Wait{Child: child}
	}
	if result.Reason == harness.ReasonInputTimeout {
		return &ending{result.Status, result.Reason, result.Error} // The clock is the whole run's.
	}

	out := harness.Output{Text: result.Text}
	if result.Status != harness.Completed {
		out.Failure = &harness.Failure{Kind: result.Reason, Message: fmt.Sprintf("The subagent %s: %s", result.Status, result.Error)}
	}
	return d.conclude(ctx, d.filter(ctx, out), result.Reason == harness.ReasonDenied)
}

// childResult returns the result of a child whose workflow has closed. If that
// was by force, the child has still to be finished.
func (a *Activities) childResult(ctx context.Context, tx *store.RunTx, key wire.Key) (result harness.Result, err error) {
	err = tx.With(ctx, key, func(child *store.RunTx) (err error) {
		result, err = a.finishRun(ctx, child, terminated())
		return err
	})
	return result, err
}

func (o *op) startChild(ctx context.Context, in wire.Child) (wire.Key, error) {
	if err := o.bind(ctx); err != nil {
		return "", err
	}
	text, err := o.text(ctx, in.Prompt...)
	if err != nil {
		return "", err
	}
	spec, err := o.childSpec(harness.Task{Prompt: text, Harness: in.Harness, Instructions: in.Instructions, Grants: in.Grants})
	if err != nil {
		return "", hostError("the driver's child", err)
	}
	name := cmp.Or(in.Name, "child-"+o.step)
	if !wire.ValidID(name) {
		return "", fail(harness.ReasonHostError, "the driver named a child %q: a name is %s", name, wire.IDRule)
	}
	return once(ctx, o, func(tx *store.RunTx) (wire.Key, error) {
		key, err := tx.CreateChild(ctx, name, spec)
		if errors.Is(err, store.ErrExists) {
			return "", fail(harness.ReasonHostError, "the driver named two children %q", name)
		}
		return key, err
	})
}

func (o *op) joinChild(ctx context.Context, key wire.Key) (wire.Outcome, error) {
	return once(ctx, o, func(tx *store.RunTx) (wire.Outcome, error) {
		result, err := o.childResult(ctx, tx, key)
		if err != nil {
			return wire.Outcome{}, err
		}
		outcome, err := o.outcome(ctx, tx, &ending{result.Status, result.Reason, result.Error})
		if err != nil {
			return wire.Outcome{}, err
		}
		outcome.Text, err = o.keep(ctx, tx, "answer", result.Text)
		return *outcome, err
	})
}
