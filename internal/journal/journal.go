// Package journal performs effects at most once, whatever crashes. Tool calls,
// graph nodes and watch sends all go through it.
//
// An effect is marked as executing before it runs and as confirmed after. An
// attempt that finds it executing waits while the earlier attempt's lease is
// renewed, and then repeats it if that is safe, asks it to reconcile, or marks
// it as unknown.
package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

var (
	// ErrUnknown means that nothing can tell whether the effect happened. It
	// stays so until it reconciles or is given to [Resolve].
	ErrUnknown = errors.New("nothing can tell whether the effect happened")
	// ErrMismatch means that the key belongs to an effect with other arguments.
	ErrMismatch = errors.New("the idempotency key was used with other arguments")
	// ErrOwnerGone is for [Effect.Transact] to return, wrapped or not, when
	// nobody wants the effect any more. It cancels the effect if it is running.
	ErrOwnerGone = errors.New("the effect's owner has ended")

	errFenced = fmt.Errorf("another attempt has taken the effect: %w", harness.ErrHandover)
)

const (
	// maxUncertain bounds how often one Perform runs an effect that keeps
	// ending without an answer.
	maxUncertain = 3
	leasePoll    = 100 * time.Millisecond
	// writeGrace is how long an attempt waits for a store that is down, before it
	// gives up what only it knows of an effect.
	writeGrace = 10 * time.Second
)

// Tx is a transaction of the store, or one that extends it.
type Tx interface {
	Effect(ctx context.Context, key string) (store.Effect, error)
	PutEffect(ctx context.Context, effect store.Effect) error
}

// Effect is something to do once, with a result of type R. Its hooks run in the
// journal's own transactions, so the owner's records always agree with it.
type Effect[T Tx, R any] struct {
	Key, Owner, Hash string
	// Note is stored when the effect starts, and given to Run and Reconcile.
	Note       string
	Repeatable bool
	// Lease is how long after its last sign of life an attempt is presumed dead.
	Lease time.Duration

	// Transact runs a transaction that holds the owner's lock.
	Transact func(ctx context.Context, f func(T) error) error

	// Run does it. An error that wraps [harness.ErrNotApplied] leaves it
	// prepared, to be tried later; after any other, it may have happened.
	Run func(ctx context.Context, note string) (R, error)
	// Reconcile is optional, and answers as [harness.Tool.Reconcile] does.
	Reconcile func(ctx context.Context, note string) (R, error)

	// MayTake is optional. It is called whenever this attempt is about to run, repeat
	// or reconcile the effect, and an error keeps it from doing so. It is never
	// called to record what has already happened.
	MayTake func(ctx context.Context, tx T) error
	// OnStart is the last check before a prepared effect runs. An error keeps it
	// from running.
	OnStart func(ctx context.Context, tx T) error
	// OnConfirm records the result. It commits at most once per effect.
	OnConfirm func(ctx context.Context, tx T, result R) error
	// OnUnknown is called when the effect becomes unknown, with the cause.
	OnUnknown func(ctx context.Context, tx T, cause error) error
}

// Perform returns nil once the effect is confirmed, by this call or an earlier
// one. It may be called any number of times, also concurrently.
func (e Effect[T, R]) Perform(ctx context.Context) error {
	cause := errors.New("the worker stopped while it was running")
	for uncertain := 0; ; {
		held, found, err := e.take(ctx)
		if err != nil || found == store.Confirmed {
			return err
		}
		if err := e.checkStillHeld(ctx, &held); err != nil {
			// Nothing has been done, so the effect goes back to how it was found.
			_ = e.release(ctx, held, found, nil)
			return err
		}

		var result R
		switch {
		case found == store.Prepared, found == store.Executing && e.Repeatable && uncertain < maxUncertain:
			result, err = e.leased(ctx, held, e.Run)
			if err != nil && !errors.Is(err, harness.ErrNotApplied) && !interrupted(ctx, err) {
				uncertain, cause = uncertain+1, err
				if err := e.release(ctx, held, store.Executing, nil); err != nil {
					return err
				}
				continue
			}
		case e.Reconcile != nil:
			result, err = e.leased(ctx, held, e.Reconcile)
			if errors.Is(err, harness.ErrNotApplied) && uncertain < maxUncertain {
				if err := e.release(ctx, held, store.Prepared, nil); err != nil {
					return err
				}
				continue
			}
			if err != nil && !errors.Is(err, harness.ErrNotApplied) && !interrupted(ctx, err) {
				return e.giveUp(ctx, held, found, err)
			}
		default:
			return e.giveUp(ctx, held, found, cause)
		}

		switch {
		case err == nil:
			return e.release(ctx, held, store.Confirmed, func(ctx context.Context, tx T) error { return e.OnConfirm(ctx, tx, result) })
		case errors.Is(err, harness.ErrNotApplied):
			return errors.Join(err, e.release(ctx, held, store.Prepared, nil))
		default:
			// Ending the lease spares the next attempt the wait for it.
			_ = e.release(ctx, held, held.State, nil)
			return err
		}
	}
}

func interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, errFenced) || errors.Is(err, ErrOwnerGone)
}

// take makes this attempt the effect's holder, and returns the state it found.
func (e Effect[T, R]) take(ctx context.Context) (held store.Effect, found store.EffectState, err error) {
	for {
		busy, taken := false, false
		err := e.Transact(ctx, func(tx T) (err error) {
			if held, err = tx.Effect(ctx, e.Key); errors.Is(err, store.ErrNotFound) {
				held = store.Effect{Key: e.Key, Owner: e.Owner, Hash: e.Hash, State: store.Prepared}
			} else if err != nil {
				return err
			}
			if held.Hash != e.Hash {
				return ErrMismatch
			}
			found, busy = held.State, held.LeaseUntil.After(time.Now())
			if found == store.Confirmed || busy {
				return nil
			}
			if err := e.mayTake(ctx, tx); err != nil {
				return err
			}
			if found == store.Prepared {
				if err := e.OnStart(ctx, tx); err != nil {
					return err
				}
				held.State = store.Executing
				if e.Note != "" {
					held.Note = e.Note
				}
			}
			held.Epoch++
			held.LeaseUntil, taken = store.Now().Add(e.Lease), true
			return tx.PutEffect(ctx, held)
		})
		if err != nil && taken && e.committed(ctx, held) {
			err = nil
		}
		if err != nil || !busy {
			return held, found, err
		}
		select {
		case <-time.After(leasePoll):
		case <-ctx.Done():
			return held, found, context.Cause(ctx)
		}
	}
}

// committed reports whether a take that seemed to fail went through, as when the
// connection broke after the commit. The next attempt would find the effect
// executing, and could not know that it never ran.
func (e Effect[T, R]) committed(ctx context.Context, held store.Effect) bool {
	var current store.Effect
	return insist(ctx, func(ctx context.Context) error {
		return e.Transact(ctx, func(tx T) (err error) {
			current, err = store.OrZero(tx.Effect(ctx, e.Key))
			return err
		})
	}) == nil && current.Epoch == held.Epoch && current.LeaseUntil.Equal(held.LeaseUntil)
}

func (e Effect[T, R]) mayTake(ctx context.Context, tx T) error {
	if e.MayTake == nil {
		return nil
	}
	return e.MayTake(ctx, tx)
}

// checkStillHeld repeats the checks of take if most of the lease has passed since
// then. A worker that was frozen for that long may have been taken over.
func (e Effect[T, R]) checkStillHeld(ctx context.Context, held *store.Effect) error {
	for time.Until(held.LeaseUntil) < e.Lease/4 {
		if err := insist(ctx, func(ctx context.Context) error { return e.renew(ctx, held) }); err != nil {
			return err
		}
		if err := e.Transact(ctx, func(tx T) error { return e.mayTake(ctx, tx) }); err != nil {
			return err
		}
	}
	return nil
}

// leased calls f while it renews the lease, and cancels it if that is lost.
func (e Effect[T, R]) leased(ctx context.Context, held store.Effect, f func(context.Context, string) (R, error)) (R, error) {
	work, cancel := context.WithCancelCause(ctx)
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		ticker := time.NewTicker(e.Lease / 4)
		defer ticker.Stop()
		for {
			select {
			case <-work.Done():
				return
			case <-ticker.C:
			}
			// A store that is merely down is no reason to interrupt an effect.
			if err := e.renew(work, &held); errors.Is(err, errFenced) || errors.Is(err, ErrOwnerGone) {
				cancel(err)
			}
		}
	}()
	result, err := f(work, held.Note)
	if err != nil && work.Err() != nil {
		err = context.Cause(work)
	}
	cancel(nil)
	<-renewed
	return result, err
}

func (e Effect[T, R]) renew(ctx context.Context, held *store.Effect) error {
	held.LeaseUntil = store.Now().Add(e.Lease)
	return e.write(ctx, *held, nil)
}

func (e Effect[T, R]) giveUp(ctx context.Context, held store.Effect, found store.EffectState, cause error) error {
	if err := e.release(ctx, held, store.Unknown, func(ctx context.Context, tx T) error {
		if found == store.Unknown {
			return nil
		}
		return e.OnUnknown(ctx, tx, cause)
	}); err != nil {
		return err
	}
	return ErrUnknown
}

// release gives the effect up in a new state. It outlasts cancellation and a
// short outage of the store, since what it knows would otherwise be lost.
func (e Effect[T, R]) release(ctx context.Context, held store.Effect, state store.EffectState, also func(context.Context, T) error) error {
	held.State, held.LeaseUntil = state, time.Time{}
	return insist(context.WithoutCancel(ctx), func(ctx context.Context) error { return e.write(ctx, held, also) })
}

// insist repeats a transaction through a short outage of the store.
func insist(ctx context.Context, transact func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeGrace)
	defer cancel()
	for {
		err := transact(ctx)
		if err == nil || interrupted(ctx, err) {
			return err
		}
		time.Sleep(leasePoll)
	}
}

// write stores the effect, unless another attempt has taken it since.
func (e Effect[T, R]) write(ctx context.Context, held store.Effect, also func(context.Context, T) error) error {
	return e.Transact(ctx, func(tx T) error {
		current, err := tx.Effect(ctx, e.Key)
		switch {
		case err != nil:
			return err
		case current.Epoch != held.Epoch:
			return errFenced
		case current.LeaseUntil.IsZero():
			return nil // An earlier try committed, though it seemed to fail.
		}
		if also != nil {
			if err := also(ctx, tx); err != nil {
				return err
			}
		}
		return tx.PutEffect(ctx, held)
	})
}

// Resolve applies a person's word to an unknown effect: after [harness.Retry] it
// may run again, and otherwise it is confirmed.
func Resolve(ctx context.Context, tx Tx, key string, as harness.Resolution) error {
	effect, err := tx.Effect(ctx, key)
	if err != nil {
		return err
	}
	if effect.State != store.Unknown {
		return fmt.Errorf("effect %s is %s, not unknown", key, effect.State)
	}
	effect.State, effect.Epoch, effect.LeaseUntil = store.Confirmed, effect.Epoch+1, time.Time{}
	if as == harness.Retry {
		effect.State = store.Prepared
	}
	return tx.PutEffect(ctx, effect)
}
