package step

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
)

// Fencing
//
// Temporal retries an activity when its heartbeats stop, but it cannot stop the old
// attempt. A worker that was frozen or cut off may wake up much later and carry on.
// Such an attempt is called superseded, and fencing keeps it from changing the run.
//
// The invariants are:
//
//  1. The attempts at one step are totally ordered by their [AttemptID].
//  2. Every write is a transaction that first locks the row of the run's root, so
//     the writes of all attempts happen one after another.
//  3. The store records the newest attempt that has written, unless that is the first
//     attempt, which has nobody to shut out. [Attempt.Update] compares that record
//     with the attempt's own ID in the same transaction as the write. It fails with
//     [ErrSuperseded] if the record is newer, and otherwise brings the record up to
//     date. So once an attempt has written, no older attempt can write again.
//  4. Withdrawing a cancelled step writes an ID that is newer than any attempt's.
//  5. Once the run has finished, every write fails with [ErrFinished].
//
// Facts that are true whoever reports them are written without the fence: tokens
// that were spent, output that was produced, and the result of an effect that
// happened. Refusing those would lose the only record of them. The model call and the
// effect journal each add a fence of their own for those writes; see budget.go in
// package modelcall, and package journal.
//
// A lease would not do the same job. It depends on clocks, and a frozen worker may
// check its lease just before it freezes.

// AttemptID orders the attempts at one step. The fields are compared in order.
type AttemptID struct {
	// Resume counts how often the workflow has scheduled the step again after a wait.
	Resume int `json:"resume"`
	// Requeued counts how often it has done so to reach another worker, or after a pause.
	Requeued int `json:"requeued,omitempty"`
	// Attempt is Temporal's count of retries, which starts at 1 each time.
	Attempt int `json:"attempt"`
}

// Order returns the ID in a form that [slices.Compare] sorts.
func (id AttemptID) Order() []int { return []int{id.Resume, id.Requeued, id.Attempt} }

// IsFirst reports whether no attempt can have come before this one.
func (id AttemptID) IsFirst() bool { return id == AttemptID{Attempt: 1} }

var (
	// ErrSuperseded means that a newer attempt has taken over the step.
	ErrSuperseded = errors.New("the step has gone on without this attempt")
	// ErrFinished means that the run has ended.
	ErrFinished = fmt.Errorf("the run has finished: %w", journal.ErrOwnerGone)
)

// Update runs a fenced transaction on the run, and refreshes a.Run. This is the
// usual way to write.
func (a *Attempt) Update(ctx context.Context, f func(*store.RunTx) error) error {
	return a.UpdateUnfenced(ctx, func(tx *store.RunTx) error {
		if err := a.CheckNewest(ctx, tx); err != nil {
			return err
		}
		return f(tx)
	})
}

// UpdateUnfenced writes even if a newer attempt has taken over. Use it only to
// record what has already happened, such as tokens that were spent, or with a fence
// of the caller's own.
func (a *Attempt) UpdateUnfenced(ctx context.Context, f func(*store.RunTx) error) error {
	var after store.Progress
	err := a.WriteConcurrently(ctx, func(tx *store.RunTx) error {
		err := f(tx)
		after = tx.Run.Progress
		return err
	})
	if err == nil {
		a.Run.Progress = after
	}
	return err
}

// WriteConcurrently is like [Attempt.UpdateUnfenced], but it leaves a.Run as it is,
// so any goroutine may call it.
func (a *Attempt) WriteConcurrently(ctx context.Context, f func(*store.RunTx) error) error {
	return a.Store.UpdateRun(ctx, a.Run.Key, func(tx *store.RunTx) error {
		if tx.Run.Status.Finished() {
			return ErrFinished
		}
		return f(tx)
	})
}

// CheckNewest is the fence. It returns [ErrSuperseded] if a newer attempt has
// written, and otherwise shuts out the older attempts.
func (a *Attempt) CheckNewest(ctx context.Context, tx *store.RunTx) error {
	record := Record[AttemptID](a, "leader")
	newest, err := store.OrZero(record.Get(ctx, tx.Reader, a.Run.Key))
	switch {
	case err != nil:
		return err
	case slices.Compare(a.ID.Order(), newest.Order()) < 0:
		return ErrSuperseded
	case a.ID == newest || a.ID.IsFirst():
		// Not recording the first attempt saves most steps a write.
		return nil
	}
	return record.Put(ctx, tx.Tx, a.Run.Key, a.ID)
}

// Supersede returns an attempt at another step of the same run that is newer than
// any real attempt at that step. It is used to clean up after a cancelled step.
func (a *Attempt) Supersede(step string) *Attempt {
	return a.runner.NewAttempt(a.Run, step, AttemptID{Resume: math.MaxInt32})
}
