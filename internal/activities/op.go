package activities

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/big"
	"strconv"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/journal"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// op is one attempt at one step of a run.
type op struct {
	*Activities
	// run is the run as this attempt last saw it.
	run     store.Run
	step    string
	ticket  ticket
	expired bool

	// bound is set by bind.
	bound   *bound
	release func()

	// slots is the admission limit of the graph that the step belongs to, and
	// function is what its node calls, if that is no tool of the run's.
	slots    int
	function *harness.Tool
	// wake holds the waiting calls for which this attempt has made room.
	wake []wire.Settled
}

// register makes a method of op an activity. The method may return a
// [*wire.Wait] or an [*ending] as its error; after any other, Temporal retries.
func register[In, Out any](a *Activities, r worker.ActivityRegistry, name string, method func(*op, context.Context, In) (Out, error)) {
	r.RegisterActivityWithOptions(func(ctx context.Context, task wire.Task[In]) (done wire.Done[Out], err error) {
		ctx, stop := a.heartbeat(ctx)
		defer stop()
		info := activity.GetInfo(ctx)
		o := &op{
			Activities: a, step: strconv.Itoa(task.Step), expired: task.Expired, release: func() {},
			ticket: ticket{Resume: task.Resume, Requeued: task.Requeued, Attempt: int(info.Attempt)},
		}
		defer func() { o.release() }()

		o.run, err = a.store.Run(ctx, wire.Key(info.WorkflowExecution.ID))
		switch {
		case errors.Is(err, store.ErrNotFound):
			return done, temporal.NewNonRetryableApplicationError(
				"the store has no such run: start runs with a Belay client, on the workers' database", "belay.NotFound", nil)
		case err != nil:
			return done, err
		case name != wire.Finish && o.run.Status.Finished():
			err = errFinished
		case name != wire.Finish && task.Origin != "" && task.Origin != info.WorkflowExecution.RunID:
			err = fail(harness.ReasonReset, "the workflow was reset, which cannot undo what the run has done; "+
				"to go on from an earlier point, use: belay fork %s --at SEQ", o.run.Key.Root().RunID())
		default:
			err = o.guard(func() (err error) { done.Out, err = method(o, ctx, task.In); return err })
		}
		if done.Wake = o.wake; errors.As(err, &done.Wait) {
			return wire.Done[Out]{Wait: done.Wait, Wake: done.Wake}, nil
		}
		return done, o.report(ctx, err)
	}, activity.RegisterOptions{Name: name})
}

// guard ends the run after a panic, which a retry would only repeat.
func (o *op) guard(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			o.config.Logger.Error("panic in a run", zap.String("run", string(o.run.Key)), zap.Stack("stack"))
			err = fail(harness.ReasonHostError, "panic: %v", r)
		}
	}()
	return f()
}

var errFinished = fmt.Errorf("the run has finished: %w", journal.ErrOwnerGone)

// update runs a transaction on the run, unless it has finished or the step has
// gone on without this attempt.
func (o *op) update(ctx context.Context, f func(*store.RunTx) error) error {
	return o.amend(ctx, func(tx *store.RunTx) error {
		if err := o.lead(ctx, tx); err != nil {
			return err
		}
		return f(tx)
	})
}

// amend is update for what stays true of an attempt that has been superseded.
func (o *op) amend(ctx context.Context, f func(*store.RunTx) error) error {
	var after store.Run
	err := o.transact(ctx, func(tx *store.RunTx) error {
		err := f(tx)
		after = *tx.Run
		return err
	})
	if err == nil {
		o.run.Progress = after.Progress
	}
	return err
}

// transact is amend for other goroutines than the op's own.
func (o *op) transact(ctx context.Context, f func(*store.RunTx) error) error {
	return o.store.UpdateRun(ctx, o.run.Key, func(tx *store.RunTx) error {
		if tx.Run.Status.Finished() {
			return errFinished
		}
		return f(tx)
	})
}

// once does a step that is a single transaction, or returns what it gave before.
func once[T any](ctx context.Context, o *op, f func(*store.RunTx) (T, error)) (result T, err error) {
	record := stepRecord[T](o, "")
	err = o.update(ctx, func(tx *store.RunTx) (err error) {
		if result, err = record.Get(ctx, tx.Reader, o.run.Key); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if result, err = f(tx); err != nil {
			return err
		}
		return record.Put(ctx, tx.Tx, o.run.Key, result)
	})
	return result, err
}

// stepRecord names what the step, or one part of it, keeps between attempts.
func stepRecord[T any](o *op, part string) store.Record[T] {
	return store.Record[T]("step/" + o.step + "/" + part)
}

// digest hashes a name within a run. The time of creation sets the run apart
// from one that had its ID before, or has it in another store.
func digest(run store.Run, name string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%s", run.Key, run.CreatedAt.UnixMicro(), name))
}

// mint returns the ID of something that this step makes: nine letters and
// digits, the only form of call ID that every provider accepts.
func (o *op) mint(part string) string {
	sum := digest(o.run, o.step+"/"+part)
	id := new(big.Int).SetBytes(sum[:]).Text(62)
	return id[len(id)-9:]
}

// effectKey returns the idempotency key of a call.
func effectKey(run store.Run, callID string) string {
	sum := digest(run, "call/"+callID)
	return fmt.Sprintf("%x", sum[:16])
}
