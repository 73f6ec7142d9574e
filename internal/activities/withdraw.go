package activities

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// forStep returns an op that stands for another step of the run, and outranks
// its attempts.
func (o *op) forStep(step string) *op {
	return &op{Activities: o.Activities, run: o.run, step: step, ticket: withdrawn, bound: o.bound, release: func() {}}
}

// withdrawStep cleans up after a step of the driver's that was cancelled while the
// run goes on.
func (o *op) withdrawStep(ctx context.Context, in wire.Cancelled) (struct{}, error) {
	step := o.forStep(strconv.Itoa(in.Step))
	err := step.withdraw(ctx, cmp.Or(in.Call, step.mint("tool")), in.Child, "the driver cancelled it")
	o.callNext(ctx)
	o.callQuestion(ctx)
	return struct{}{}, err
}

// withdraw leaves no process, child, call, request, reservation or ticket of a
// cancelled step open. The call and the child need not exist.
func (o *op) withdraw(ctx context.Context, callID string, child wire.Key, reason string) error {
	// From here on, no attempt can begin what the rest would miss.
	if err := o.transact(ctx, func(tx *store.RunTx) error { return o.lead(ctx, tx) }); err != nil {
		return err
	}
	if err := o.interruptCall(ctx, callID); err != nil {
		return err
	}
	for _, key := range []wire.Key{child, o.run.Key.Child(subagentName(callID))} {
		run, err := o.store.Run(ctx, key)
		if err == nil {
			_, err = o.end(ctx, run, harness.Result{Status: harness.Cancelled, Reason: harness.ReasonCancelled, Error: reason})
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return o.update(ctx, func(tx *store.RunTx) error {
		call, err := store.OrZero(tx.Call(ctx, o.run.Key, callID))
		if err == nil && call.ID != "" && call.Result == nil {
			err = abandon(ctx, tx, []store.Call{call})
		}
		if err != nil {
			return err
		}
		if err := withdrawRequests(ctx, tx, reason, func(request store.Request) bool {
			return request.CallID == callID || request.ID == o.questionID()
		}); err != nil {
			return err
		}
		o.forfeit(tx)
		return tx.DropTickets(ctx, o.step)
	})
}

// interruptCall ends whatever an interrupted call left running.
func (o *op) interruptCall(ctx context.Context, callID string) error {
	effect, err := store.OrZero(o.store.Effect(ctx, effectKey(o.run, callID)))
	if err != nil || effect.State != store.Executing && effect.State != store.Unknown {
		return err
	}
	call, err := o.store.Call(ctx, o.run.Key, callID)
	if err != nil {
		return err
	}
	return o.abortCall(ctx, o.run, call, effect.Note)
}

// withdrawRequests closes those of the run's own open requests that are chosen.
func withdrawRequests(ctx context.Context, tx *store.RunTx, reason string, chosen func(store.Request) bool) error {
	requests, err := tx.OpenRequests(ctx, tx.Run.Key)
	if err != nil {
		return err
	}
	for _, request := range requests {
		if request.Owner() != tx.Run.Key || !chosen(request) {
			continue
		}
		if err := tx.Decide(ctx, request, harness.Decision{By: byBelay, Reason: reason}); err != nil {
			return err
		}
	}
	return tx.NextQuestion(ctx)
}
