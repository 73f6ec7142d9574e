// Package step holds what every activity of a run has in common.
//
// A step is one numbered operation of a run's workflow, such as a model call. An
// attempt is one execution of a step's activity on a worker. A step has several
// attempts if a worker is lost, or if the step has to wait for something.
//
// Start with [Register], which turns a function into an activity and gives it an
// [Attempt]. fence.go explains why an attempt that has been replaced cannot write.
package step

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// Attempt is one execution of one step of a run. It belongs to the activity's own
// goroutine, except for [Attempt.WriteConcurrently].
type Attempt struct {
	Store *store.Store
	// Run is the run as this attempt last saw it.
	Run store.Run
	// Step names the step within the run. With the run, it is the step's
	// idempotency key.
	Step string
	ID   AttemptID
	// Expired reports that the request for which the step last waited has timed out.
	Expired bool
	// Remote is the result of the activity or workflow for which the step last waited.
	Remote *wire.RemoteResult
	// PausedFor is how long the step has been paused, or zero; see pause.go.
	PausedFor time.Duration

	runner *Runner
	// woken lists the waiting steps that the workflow must wake when the attempt ends.
	woken    []wire.WakeUp
	cleanups []func()
}

// OnClose registers a function to be called when the attempt ends.
func (a *Attempt) OnClose(f func()) { a.cleanups = append(a.cleanups, f) }

// Close calls the functions that were given to [Attempt.OnClose].
func (a *Attempt) Close() {
	for _, f := range slices.Backward(a.cleanups) {
		f()
	}
}

// Wake has the workflow wake a step, or a queued question, of any run in the tree.
func (a *Attempt) Wake(run runid.Key, id string) {
	wakeUp := wire.WakeUp{Request: wire.WakeUpName(id), Owner: run}
	if !slices.Contains(a.woken, wakeUp) {
		a.woken = append(a.woken, wakeUp)
	}
}

// Record names a value that the attempt's step keeps from one attempt to the next.
// The part tells several such values apart.
func Record[T any](a *Attempt, part string) store.Record[T] {
	return store.Record[T](ResultName(a.Step) + part)
}

// ResultName returns the name of the record in which [Once] keeps a step's result.
func ResultName(step string) string { return "step/" + step + "/" }

// Once runs a step that consists of a single transaction. If an earlier attempt has
// committed that transaction, Once returns the stored result instead.
func Once[T any](ctx context.Context, a *Attempt, f func(*store.RunTx) (T, error)) (result T, err error) {
	record := Record[T](a, "")
	err = a.Update(ctx, func(tx *store.RunTx) (err error) {
		result, err = record.Get(ctx, tx.Reader, a.Run.Key)
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if result, err = f(tx); err != nil {
			return err
		}
		return record.Put(ctx, tx.Tx, a.Run.Key, result)
	})
	return result, err
}
