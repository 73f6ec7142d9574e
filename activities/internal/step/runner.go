package step

import (
	"context"
	"errors"
	"strconv"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// Config is what a [Runner] needs from its worker.
type Config struct {
	Store            *store.Store
	Logger           *zap.Logger
	HeartbeatTimeout time.Duration
	// HeartbeatInterval is the time between the heartbeats of an attempt whose run is not cancelling.
	HeartbeatInterval time.Duration
	// Private keeps the text of every run out of Temporal's history.
	Private bool
	// MaxPause applies to the runs that have no such setting of their own.
	MaxPause time.Duration
}

// Runner runs the attempts of one worker.
type Runner struct {
	config  Config
	cancels cancels
	// stopping is cancelled when the worker stops.
	stopping context.Context
	stop     context.CancelFunc
}

// NewRunner returns a runner. Interrupt it when its worker has stopped polling.
func NewRunner(config Config) *Runner {
	r := &Runner{config: config, cancels: cancels{store: config.Store}}
	r.stopping, r.stop = context.WithCancel(context.Background())
	return r
}

// Interrupt ends the context of every attempt and effect with the cause
// [harness.ErrHandover], so that another worker can take them over.
func (r *Runner) Interrupt() { r.stop() }

// NewAttempt returns an attempt, which the caller must close.
func (r *Runner) NewAttempt(run store.Run, step string, id AttemptID) *Attempt {
	return &Attempt{Store: r.config.Store, Run: run, Step: step, ID: id, runner: r}
}

// Register registers a function as one of a run's activities. The function's error
// tells the workflow what to do next:
//
//   - A [*wire.Wait] makes it wait for something, and then schedule the step again.
//   - An [*Ending] ends the run, unless the run's driver handles it.
//   - An error from [Pause] makes it pause the run, and schedule the step again later.
//   - After any other error, Temporal retries the activity.
func Register[In, Out any](r *Runner, registry worker.ActivityRegistry, name string, f func(context.Context, *Attempt, In) (Out, error)) {
	registry.RegisterActivityWithOptions(func(ctx context.Context, task wire.StepInput[In]) (result wire.StepResult[Out], err error) {
		ctx, stop := r.Heartbeat(ctx)
		defer stop()
		info := activity.GetInfo(ctx)
		run, err := r.config.Store.Run(ctx, runid.Key(info.WorkflowExecution.ID))
		if errors.Is(err, store.ErrNotFound) {
			return result, temporal.NewNonRetryableApplicationError(
				"the store has no such run: start runs with a Belay client, on the workers' database", wire.NotFoundError, nil)
		} else if err != nil {
			return result, err
		}
		a := r.NewAttempt(run, strconv.Itoa(task.Step), AttemptID{Resume: task.Resume, Requeued: task.Requeued, Attempt: int(info.Attempt)})
		a.Expired, a.Remote, a.PausedFor = task.Expired, task.Remote, task.PausedFor
		defer a.Close()

		switch {
		case name != wire.Finish && run.Status.Finished():
			err = ErrFinished
		case name != wire.Finish && task.Origin != "" && task.Origin != info.WorkflowExecution.RunID:
			err = Fail(harness.ReasonReset, "the workflow was reset, which cannot undo what the run has done; "+
				"to go on from an earlier point, use: belay fork %s --at SEQ", run.Key.Root().RunID())
		default:
			err = Guard(a, func() (err error) {
				result.Out, err = f(ctx, a, task.In)
				return err
			})
		}
		wait, waits := errors.AsType[*wire.Wait](err)
		if err == nil || waits && wait.ShowsProgress() {
			if err := endPauseAfter(ctx, a); err != nil {
				return result, Report(ctx, a, err)
			}
		}
		if waits {
			return wire.StepResult[Out]{Wait: wait, WakeUps: a.woken}, nil
		}
		result.WakeUps = a.woken
		return result, Report(ctx, a, err)
	}, activity.RegisterOptions{Name: name})
}

// Guard calls f, and turns a panic into an [*Ending], because a retry would only
// panic again.
func Guard(a *Attempt, f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			a.runner.config.Logger.Error("panic in a run", zap.String("run", string(a.Run.Key)), zap.Stack("stack"))
			err = Fail(harness.ReasonHostError, "panic: %v", r)
		}
	}()
	return f()
}

// EffectContext returns the context in which to run an effect. It ends if the run is
// cancelled or the worker stops, but not if Temporal merely gives up on this attempt.
// The next attempt then waits for the effect to finish here, instead of finding that
// its outcome is unknown.
func (r *Runner) EffectContext(activityCtx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(activityCtx))
	stopWatchingRun := context.AfterFunc(activityCtx, func() {
		if temporal.IsCanceledError(context.Cause(activityCtx)) {
			cancel(context.Canceled)
		}
	})
	stopWatchingWorker := context.AfterFunc(r.stopping, func() { cancel(harness.ErrHandover) })
	return ctx, func() {
		stopWatchingRun()
		stopWatchingWorker()
		cancel(nil)
	}
}
