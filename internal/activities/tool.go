package activities

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/assembly"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// callTool dispatches a call of the model's or of the driver's.
func (o *op) callTool(ctx context.Context, in wire.ToolCall) (wire.ToolResult, error) {
	draft := store.Call{ToolCall: model.ToolCall{ID: in.ID}}
	if in.ID == "" {
		args, err := o.text(ctx, in.Arguments)
		if err != nil {
			return wire.ToolResult{}, err
		}
		draft = o.newCall("tool", in.Tool, json.RawMessage(args))
	}
	call, err := o.dispatch(ctx, draft)
	if err != nil {
		return wire.ToolResult{}, err
	}
	return *call.Result, nil
}

// newCall drafts a call that no model asked for.
func (o *op) newCall(part, tool string, args json.RawMessage) store.Call {
	call := model.ToolCall{ID: o.mint(part), Name: tool, Arguments: args}
	if len(args) == 0 {
		call.Arguments = json.RawMessage("{}")
	} else if fault := unreadable(args); fault != "" {
		call.Arguments, call.Malformed = json.RawMessage("{}"), fault
	}
	return store.Call{ToolCall: call}
}

// dispatcher takes one call as far as it can go in one attempt.
type dispatcher struct {
	*op
	call   store.Call
	tool   assembly.Tool
	intent harness.Intent
	start  harness.ToolStart
	// said is the result as the model sees it, if this attempt recorded it.
	said *model.Message
}

// dispatch is the one path by which any tool runs. It stores the call if it is
// new, and returns it with its result.
func (o *op) dispatch(ctx context.Context, draft store.Call) (store.Call, error) {
	call, err := o.store.Call(ctx, o.run.Key, draft.ID)
	switch {
	case errors.Is(err, store.ErrNotFound) && draft.Arguments != nil:
		call = draft
		err = o.update(ctx, func(tx *store.RunTx) error {
			if _, err := tx.Call(ctx, o.run.Key, call.ID); !errors.Is(err, store.ErrNotFound) {
				return errors.Join(err, errSuperseded)
			}
			return tx.PutCall(ctx, call)
		})
	case errors.Is(err, store.ErrNotFound):
		err = fail(harness.ReasonHostError, "the driver dispatched the call %q, which the model never made", draft.ID)
	case err == nil && draft.Arguments != nil && callHash(o.run, draft) != callHash(o.run, call):
		err = fail(harness.ReasonHostError, "the call to %s was made again with the same idempotency key and other arguments", call.Name)
	}
	if err != nil || call.Result != nil {
		return call, err
	}
	if err := o.bindAtWorkspace(ctx); err != nil {
		return call, err
	}

	d := &dispatcher{op: o, call: call}
	err = d.advance(ctx)
	if refusal, ok := errors.AsType[*refusal](err); ok {
		err = d.refuse(ctx, refusal)
	}
	if err == nil && d.said != nil {
		o.bound.Observe(ctx, *d.said)
	}
	return d.call, err
}

func (d *dispatcher) advance(ctx context.Context) error {
	if d.call.Handed == nil {
		if err := d.execute(ctx); err != nil {
			return err
		}
	}
	if d.call.Result != nil {
		return nil
	}
	if question := d.call.Handed.Question; question != nil {
		answer, err := d.ask(ctx, "ask-"+d.call.ID, d.call, *question)
		if err != nil {
			return err
		}
		return d.conclude(ctx, harness.Output{Text: answer}, false)
	}
	return d.delegate(ctx, *d.call.Handed.Task)
}

// execute checks the call and runs its tool. It leaves the call with a result, or
// handed to a person or a subagent.
func (d *dispatcher) execute(ctx context.Context) error {
	effect, err := store.OrZero(d.store.Effect(ctx, effectKey(d.run, d.call.ID)))
	if err != nil {
		return err
	}
	if effect.State == store.Unknown {
		return d.resolve(ctx)
	}
	// A call that may have happened can no longer be refused, only reconciled.
	if effect.State == store.Executing {
		d.tool, _ = d.lookUp()
	} else if err := d.admit(ctx); err != nil {
		d.stepAside(ctx)
		return err
	}
	leave, err := d.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if d.tool.Class == harness.ReadOnly {
		return d.observe(ctx)
	}
	return d.perform(ctx)
}

// reload brings d.call up to date with whatever other attempts have done.
func (d *dispatcher) reload(ctx context.Context, r store.Reader) (err error) {
	d.call, err = r.Call(ctx, d.run.Key, d.call.ID)
	return err
}

// begin pays for the call and announces it, unless an earlier attempt has.
func (d *dispatcher) begin(ctx context.Context, tx *store.RunTx) error {
	if err := d.reload(ctx, tx.Reader); err != nil {
		return err
	}
	switch {
	case d.call.Result != nil:
		return errSuperseded
	case d.call.Started:
		return nil
	case !d.call.ByHost && !tx.Ledger.SpendToolCall():
		return refuse(harness.FailBudget, "The run has used all its tool calls.", "Answer with what you have.")
	}
	d.call.Started = true
	d.start.CallID, d.start.Name, d.start.Arguments, d.start.Summary = d.call.ID, d.call.Name, d.call.Arguments, d.intent.Summary
	if err := tx.Emit(ctx, harness.ToolStarted, d.start); err != nil {
		return err
	}
	return tx.PutCall(ctx, d.call)
}

// refuse records that the call will not run, unless another attempt has run it
// since this one looked.
func (d *dispatcher) refuse(ctx context.Context, r *refusal) error {
	return d.update(ctx, func(tx *store.RunTx) error {
		effect, err := store.OrZero(tx.Effect(ctx, effectKey(d.run, d.call.ID)))
		if err != nil {
			return err
		}
		if effect.State == store.Executing || effect.State == store.Unknown {
			return errSuperseded
		}
		return d.record(ctx, tx, harness.Output{Failure: &r.Failure}, r.final)
	})
}

// conclude records the call's result in a transaction of its own.
func (d *dispatcher) conclude(ctx context.Context, out harness.Output, final bool) error {
	return d.update(ctx, func(tx *store.RunTx) error { return d.record(ctx, tx, out, final) })
}

// record stores what the tool gave, unless another attempt has. With final, the
// call stops the run.
func (d *dispatcher) record(ctx context.Context, tx *store.RunTx, out harness.Output, final bool) (err error) {
	if err := d.reload(ctx, tx.Reader); err != nil || d.call.Result != nil {
		return err
	}
	if out.Failure == nil && (out.Question != nil || out.Task != nil) {
		d.call.Handed = &out
		return tx.PutCall(ctx, d.call)
	}

	result := wire.ToolResult{Fingerprint: fingerprint(d.call, out)}
	if d.call.Position == 0 {
		result.Text = d.refer(callRef+d.call.ID, observation(out.Failure, out.Text))
	} else {
		result.Text.Ref = fmt.Sprint(entryRef, d.call.Position)
	}
	switch failure := out.Failure; {
	case final:
		result.Ending, err = d.outcome(ctx, tx, stop(harness.ReasonDenied, "%s", failure.Message))
	case failure != nil && failure.Fatal:
		result.Ending, err = d.outcome(ctx, tx, fail(harness.ReasonToolFailed, "%s: %s", d.call.Name, failure.Message))
	}
	if err != nil {
		return err
	}
	said, err := closeCall(ctx, tx, &d.call, out, result)
	d.said = &said
	return err
}
