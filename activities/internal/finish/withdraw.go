package finish

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// WithdrawStep is the activity that cleans up after a step that a driver has cancelled
// while the run goes on.
func WithdrawStep(ctx context.Context, w *runenv.Worker, a *step.Attempt, in wire.Cancelled) (struct{}, error) {
	target := a.Supersede(strconv.Itoa(in.Step))
	err := Withdraw(ctx, w, target, cmp.Or(in.Call, target.StableID("tool")), in.Child, "the driver cancelled it")
	step.WakeNext(ctx, a)
	step.WakeQuestion(ctx, a)
	return struct{}{}, err
}

// Withdraw closes all that a cancelled step may have opened. The target comes from
// [step.Attempt.Supersede]. The call and the child need not exist.
func Withdraw(ctx context.Context, w *runenv.Worker, target *step.Attempt, callID string, child runid.Key, reason string) error {
	run := target.Run
	// Fence off the step's attempts first, so that none can start anything new.
	if err := target.Update(ctx, func(*store.RunTx) error { return nil }); err != nil {
		return err
	}
	if err := abortIfInterrupted(ctx, w, run, callID); err != nil {
		return err
	}
	for _, key := range []runid.Key{child, run.Key.Child(runenv.SubagentName(callID))} {
		childRun, err := w.Store.Run(ctx, key)
		if err == nil {
			_, err = Run(ctx, w, childRun, cancelled(reason))
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return target.Update(ctx, func(tx *store.RunTx) error {
		call, err := store.OrZero(tx.Call(ctx, run.Key, callID))
		if err != nil {
			return err
		}
		if call.ID != "" && call.Result == nil {
			if err := transcript.Abandon(ctx, tx, []store.Call{call}); err != nil {
				return err
			}
		}
		err = withdrawRequests(ctx, tx, reason, func(request store.Request) bool {
			return request.CallID == callID || request.ID == step.QuestionID(target)
		})
		if err != nil {
			return err
		}
		step.ChargeReservation(tx, target.Reservation(), nil)
		if err := tx.EndPause(ctx, target.Step); err != nil {
			return err
		}
		return tx.DropAdmissionSlots(ctx, target.Step)
	})
}

// withdrawRequests closes the run's own open requests for which chosen is true.
func withdrawRequests(ctx context.Context, tx *store.RunTx, reason string, chosen func(store.Request) bool) error {
	requests, err := tx.OpenRequests(ctx, tx.Run.Key)
	if err != nil {
		return err
	}
	for _, request := range requests {
		if request.Owner() != tx.Run.Key || !chosen(request) {
			continue
		}
		if err := tx.Decide(ctx, request, harness.Decision{By: step.ByBelay, Reason: reason}); err != nil {
			return err
		}
	}
	return tx.NextQuestion(ctx)
}
