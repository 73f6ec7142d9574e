package step

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// The admission limit bounds how many model and tool calls of one tree of runs are
// live at once. A call takes a place in a queue in the store, and the places at the
// front of the queue are the slots. Each place has a lease, so a lost worker cannot
// block the queue.
//
// A waiting call is woken when it reaches a slot. In case the wake-up is lost with a
// worker, the call also checks for itself. Each check adds to the workflow's history,
// so the interval between checks doubles, and a wait of a year takes 25 checks.
const (
	firstCheckInterval = time.Second
	maxDoublings       = 25
)

// checkInterval returns how long a call waits before it next checks for a slot. since is
// the value of [AttemptID.Resume] when the call began to wait.
func checkInterval(a *Attempt, since int) time.Duration {
	return firstCheckInterval << min(a.ID.Resume-since, maxDoublings)
}

// AcquireSlot takes a slot for one live call, or returns a [*wire.Wait]. The caller
// must release the slot as soon as the call is over. A limit of zero is no limit.
func AcquireSlot(ctx context.Context, a *Attempt, limit int) (release func(), err error) {
	if limit == 0 {
		return func() {}, nil
	}
	slot := store.AdmissionSlot{Run: a.Run.Key, Step: a.Step, Slots: limit}
	isOwn := func(other store.AdmissionSlot) bool { return other.Run == slot.Run && other.Step == slot.Step }
	var interval time.Duration
	// The record is absent unless the call is waiting, so that most calls write nothing more.
	waitRecord := Record[*int](a, "waits-since")
	err = a.Update(ctx, func(tx *store.RunTx) error {
		since, err := store.OrZero(waitRecord.Get(ctx, tx.Reader, a.Run.Key))
		if err != nil {
			return err
		}
		interval = checkInterval(a, *cmp.Or(since, &a.ID.Resume))
		slot.Held, slot.LeaseUntil = false, time.Now().Add(interval+leaseOf(a))
		admitted, err := tx.Admitted(ctx, a.Run.Key)
		if err != nil {
			return err
		}
		// An attempt that follows a crash takes over the slot of the one before.
		if !slices.ContainsFunc(admitted, isOwn) {
			if err := tx.PutAdmissionSlot(ctx, slot); err != nil {
				return err
			}
			if admitted, err = tx.Admitted(ctx, a.Run.Key); err != nil {
				return err
			}
		}
		slot.Held = slices.ContainsFunc(admitted, isOwn)
		if !slot.Held {
			return waitRecord.Put(ctx, tx.Tx, a.Run.Key, cmp.Or(since, &a.ID.Resume))
		}
		if since != nil {
			if err := waitRecord.Delete(ctx, tx.Tx, a.Run.Key); err != nil {
				return err
			}
		}
		return renewSlot(ctx, a, tx, slot)
	})
	if err != nil {
		return nil, err
	}
	if !slot.Held {
		WakeNext(ctx, a) // The wake-up of a call that is ahead of this one may have been lost.
		return nil, &wire.Wait{Slot: wire.WakeUpName(a.Step), Timeout: interval}
	}
	return holdSlot(context.WithoutCancel(ctx), a, slot), nil
}

// LeaveQueue gives up the place of a call that may have been waiting for a slot and
// now cannot run. The calls behind it then need not wait for its lease to end.
func LeaveQueue(ctx context.Context, a *Attempt, limit int) {
	if a.ID.Resume > 0 && limit > 0 {
		dropSlot(ctx, a)
	}
}

// WakeNext has the workflow wake the waiting calls that have reached a slot.
func WakeNext(ctx context.Context, a *Attempt) {
	admitted, _ := a.Store.Admitted(ctx, a.Run.Key) // After an error, they find out at their next check.
	for _, slot := range admitted {
		if !slot.Held {
			a.Wake(slot.Run, slot.Step)
		}
	}
}

// holdSlot renews a slot's lease until release is called.
func holdSlot(ctx context.Context, a *Attempt, slot store.AdmissionSlot) (release func()) {
	timeout := a.runner.config.HeartbeatTimeout
	renewing, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for Sleep(renewing, timeout/2) {
			changeSlot(renewing, a, func(tx *store.RunTx) error { return renewSlot(renewing, a, tx, slot) })
		}
	})
	return func() {
		stop()
		renewer.Wait()
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		dropSlot(ctx, a)
	}
}

func renewSlot(ctx context.Context, a *Attempt, tx *store.RunTx, slot store.AdmissionSlot) error {
	slot.LeaseUntil = time.Now().Add(leaseOf(a))
	return tx.PutAdmissionSlot(ctx, slot)
}

func dropSlot(ctx context.Context, a *Attempt) {
	changeSlot(ctx, a, func(tx *store.RunTx) error { return tx.DropAdmissionSlots(ctx, a.Step) })
	WakeNext(ctx, a)
}

// changeSlot runs f unless a newer attempt has taken over the step, and the slot with it.
// It can ignore errors, because the end of the lease frees the slot in any case.
func changeSlot(ctx context.Context, a *Attempt, f func(*store.RunTx) error) {
	_ = a.WriteConcurrently(ctx, func(tx *store.RunTx) error {
		if err := a.CheckNewest(ctx, tx); err != nil {
			return err
		}
		return f(tx)
	})
}

func leaseOf(a *Attempt) time.Duration { return 2 * a.runner.config.HeartbeatTimeout }
