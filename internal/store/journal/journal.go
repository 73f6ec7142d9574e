// Package journal performs an effect at most once, whatever crashes. An effect is
// an action that changes something outside Belay, such as a command or a mail. Tool
// calls, graph nodes and the sends of watches all go through this package.
//
// Temporal may run an activity several times, and two attempts can overlap, as when
// a worker freezes and later resumes. The outside world cannot take part in a
// transaction of the store, so the journal writes down what is about to happen and
// then what happened. Each effect has a row, in one of four states:
//
//	prepared   it has certainly not happened, and may be run
//	executing  it may be happening, or may have happened
//	confirmed  its result is recorded
//	unknown    it was interrupted, and nothing can tell whether it happened
//
// # Invariants
//
//  1. The state "executing" is committed before the effect runs. An absent or
//     prepared row therefore proves that it has not happened.
//  2. One attempt holds the effect at a time. Taking it increases the row's epoch
//     and starts a lease, which the holder renews while it works. Other attempts
//     wait until the lease has ended.
//  3. Only the holder of the current epoch can write the row. An attempt that has
//     been taken over changes nothing.
//  4. An effect that may have happened runs again only if it is repeatable, if it
//     is proved not to have happened, or if a person says so through [Resolve].
//  5. The owner's hooks run in the journal's own transactions, so the owner's
//     records always agree with the row.
//  6. The owner can refuse an attempt that wants to act, but the holder can always
//     record what has happened, even after its context has been cancelled.
//
// # Outline
//
// [Effect.Perform] takes the effect, acts on the state that it found, and releases
// the effect in a new state. A prepared effect is run. One that is executing was
// interrupted: it is run again if it is repeatable, and otherwise reconciled, which
// means asking its owner to find out what happened. If neither gives an answer, the
// effect becomes unknown.
//
// Temporal's attempt number is not used in place of the lease. A new attempt shows
// only that Temporal has lost sight of the old one, which may still be running the
// effect and about to record its result.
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
	// ErrUnknown means that nothing can tell whether the effect happened. It stays
	// unknown until a later attempt reconciles it, or [Resolve] is called.
	ErrUnknown = errors.New("nothing can tell whether the effect happened")
	// ErrMismatch means that the key belongs to an effect with other arguments.
	ErrMismatch = errors.New("the idempotency key was used with other arguments")
	// ErrOwnerGone is what [Effect.Transact] returns, wrapped or not, once the run
	// or the watch that owns the effect has ended. A running effect is cancelled.
	ErrOwnerGone = errors.New("the effect's owner has ended")

	errFenced = fmt.Errorf("another attempt has taken the effect: %w", harness.ErrHandover)
)

const (
	// maxUncertain bounds how often one call of Perform runs an effect that keeps
	// ending without saying whether it happened.
	maxUncertain = 3
	// leasePoll is the pause between looks at an effect that another attempt holds,
	// and between tries of a write that failed.
	leasePoll = 100 * time.Millisecond
	// writeTimeout is how long an attempt keeps trying to write while the store is
	// down. After that, what it knows about the effect is lost.
	writeTimeout = 10 * time.Second
)

// Tx is a transaction of the store, or one that extends it.
type Tx interface {
	Effect(ctx context.Context, key string) (store.Effect, error)
	PutEffect(ctx context.Context, effect store.Effect) error
}

// Effect describes an action to perform once, with a result of type R.
type Effect[T Tx, R any] struct {
	// Key is the idempotency key, which is the same for every attempt.
	Key string
	// Owner is the run or the watch that the effect belongs to.
	Owner string
	// Hash is a hash of the arguments. It detects a key that is used for two effects.
	Hash string
	// Note is stored when the effect starts. Run and Reconcile get the stored note.
	Note string
	// Repeatable says that running the effect twice is as good as running it once.
	Repeatable bool
	// Lease is how long after its last renewal an attempt is presumed dead.
	Lease time.Duration

	// Transact runs a transaction that holds the owner's lock.
	Transact func(ctx context.Context, f func(T) error) error

	// Run performs the effect. An error that wraps [harness.ErrNotApplied] leaves the
	// effect prepared. After any other error, the effect may have happened. If that error
	// wraps [ErrUnknown], the effect becomes unknown without being repeated or reconciled.
	Run func(ctx context.Context, note string) (R, error)
	// Reconcile is optional. It finds out what became of an interrupted effect, and
	// answers as [harness.Tool.Reconcile] does.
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
			result, err = e.withLease(ctx, held, e.Run)
			if errors.Is(err, ErrUnknown) {
				return e.markUnknown(ctx, held, found, err)
			}
			if err != nil && !errors.Is(err, harness.ErrNotApplied) && !interrupted(ctx, err) {
				uncertain, cause = uncertain+1, err
				if err := e.release(ctx, held, store.Executing, nil); err != nil {
					return err
				}
				continue
			}
		case e.Reconcile != nil:
			result, err = e.withLease(ctx, held, e.Reconcile)
			if errors.Is(err, harness.ErrNotApplied) && uncertain < maxUncertain {
				if err := e.release(ctx, held, store.Prepared, nil); err != nil {
					return err
				}
				continue
			}
			if err != nil && !errors.Is(err, harness.ErrNotApplied) && !interrupted(ctx, err) {
				return e.markUnknown(ctx, held, found, err)
			}
		default:
			return e.markUnknown(ctx, held, found, cause)
		}

		switch {
		case err == nil:
			return e.release(ctx, held, store.Confirmed, func(ctx context.Context, tx T) error { return e.OnConfirm(ctx, tx, result) })
		case errors.Is(err, harness.ErrNotApplied):
			return errors.Join(err, e.release(ctx, held, store.Prepared, nil))
		default:
			// End the lease, so that the next attempt need not wait for it.
			_ = e.release(ctx, held, held.State, nil)
			return err
		}
	}
}

// interrupted reports whether the attempt must leave the effect to another, as opposed
// to the effect or the store having failed.
func interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, harness.ErrHandover) || errors.Is(err, ErrOwnerGone)
}

// take waits until no other attempt holds the effect, makes this attempt its holder,
// and returns the state that it found. A confirmed effect is not taken.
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

// committed reports whether a take that returned an error was committed all the
// same, as when the connection breaks just after the commit. Without this check, the
// next attempt would find the effect executing and could not know that it never ran.
func (e Effect[T, R]) committed(ctx context.Context, held store.Effect) bool {
	var current store.Effect
	return retryWrite(ctx, func(ctx context.Context) error {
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
		if err := retryWrite(ctx, func(ctx context.Context) error { return e.renew(ctx, held) }); err != nil {
			return err
		}
		if err := e.Transact(ctx, func(tx T) error { return e.mayTake(ctx, tx) }); err != nil {
			return err
		}
	}
	return nil
}

// withLease calls f and renews the lease meanwhile. It cancels f if another attempt
// takes the effect over, or if the owner ends.
func (e Effect[T, R]) withLease(ctx context.Context, held store.Effect, f func(context.Context, string) (R, error)) (R, error) {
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

// markUnknown releases the effect as unknown, and tells the owner unless it already was.
func (e Effect[T, R]) markUnknown(ctx context.Context, held store.Effect, found store.EffectState, cause error) error {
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

// release stores the effect's new state and ends the lease. It ignores cancellation
// and waits out a short outage of the store, because only this attempt knows the
// outcome. If also is not nil, it runs in the same transaction.
func (e Effect[T, R]) release(ctx context.Context, held store.Effect, state store.EffectState, also func(context.Context, T) error) error {
	held.State, held.LeaseUntil = state, time.Time{}
	return retryWrite(context.WithoutCancel(ctx), func(ctx context.Context) error { return e.write(ctx, held, also) })
}

// retryWrite repeats a transaction until it succeeds, for up to writeTimeout.
func retryWrite(ctx context.Context, transact func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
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
			return nil // An earlier try of this release was committed, although it returned an error.
		}
		if also != nil {
			if err := also(ctx, tx); err != nil {
				return err
			}
		}
		return tx.PutEffect(ctx, held)
	})
}

// Resolve applies a person's decision to an unknown effect. After [harness.Retry] the
// effect is prepared and may run again. After any other decision it is confirmed.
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
