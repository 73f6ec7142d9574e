package step

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/ledger"
	"github.com/belay/belay/internal/wire"
)

// Pausing
//
// A step that meets something that time or a person can mend pauses its run instead of
// ending it. The step returns the error from [Pause], the workflow waits on a timer, and
// then it schedules the step again.
//
// The invariants are:
//
//  1. A pause is an ending that has been put off. It reaches the workflow as that ending,
//     with a [wire.Pause] attached. Once the run's limit on pausing is used up, the step
//     returns the ending alone.
//  2. The activity has returned, so a paused step holds no worker, admission slot or
//     budget reservation.
//  3. The store has a row for each paused step, from its first failure until it makes
//     progress or ends. Tries that fail in between change only that row, so clients see
//     one run.paused event and one run.resumed event.
//  4. The workflow measures how long the step has been paused. The delay before the next
//     try depends on that time, and on no count that the store keeps.

const (
	defaultMaxPause = 24 * time.Hour

	minPauseDelay = time.Second
	maxPauseDelay = 5 * time.Minute
	// Each try adds about 11 events to the workflow's history, which may have 51,200. A
	// week of tries adds about 24,000. After that the delay grows with the pause, so
	// that a year adds only 1,000 more.
	steadyPause = 7 * 24 * time.Hour
)

// paused is the error of a step that pauses its run.
type paused struct {
	reason string
	ending *Ending
	delay  time.Duration
}

func (p *paused) Error() string { return p.ending.Message }

// IsPause reports whether err would pause the run.
func IsPause(err error) bool {
	_, ok := errors.AsType[*paused](err)
	return ok
}

// PauseLimit returns how long a step of the run may stay paused. It is negative for a run that
// never pauses.
func PauseLimit(a *Attempt, spec store.Spec) time.Duration {
	return cmp.Or(spec.MaxPause, a.runner.config.MaxPause, defaultMaxPause)
}

// pauseLeft returns how much longer the step may stay paused.
func pauseLeft(a *Attempt, spec store.Spec) time.Duration {
	return PauseLimit(a, spec) - a.PausedFor
}

// CanPause reports whether [Pause] would pause the run.
func CanPause(a *Attempt, spec store.Spec) bool { return pauseLeft(a, spec) > 0 }

// Pause returns the error that pauses the run or, if it may pause no longer, the ending.
// The ending's message should say what would mend the cause. The step waits for at least
// retryAfter, which may be zero.
func Pause(a *Attempt, spec store.Spec, reason string, ending *Ending, retryAfter time.Duration) error {
	if !CanPause(a, spec) {
		return ending
	}
	// The jitter keeps the runs that one outage has paused from all trying at once.
	delay := pauseDelay(a.PausedFor)
	delay -= rand.N(delay / 8)
	delay = delay.Round(time.Millisecond)
	return &paused{reason: reason, ending: ending, delay: min(max(delay, retryAfter), pauseLeft(a, spec))}
}

// PauseForQuota is like [Pause], for a run that has reached a quota. Such a pause has a known end,
// which may be weeks away, so only the run's own limit on pausing cuts it short. If the quota
// has no period, periodLeft is zero.
func PauseForQuota(a *Attempt, spec store.Spec, ending *Ending, periodLeft time.Duration) error {
	if PauseLimit(a, spec) > 0 && spec.MaxPause == 0 {
		spec.MaxPause = math.MaxInt64
	}
	return Pause(a, spec, harness.PauseQuota, ending, periodLeft)
}

func pauseDelay(pausedFor time.Duration) time.Duration {
	return min(max(pausedFor/4, minPauseDelay), maxPauseDelay) + max(pausedFor-steadyPause, 0)/10
}

// IsNewRun reports whether the step's tree of runs has done no work and has not paused.
// Such a run loses nothing by failing, so it fails at once for what may be its user's
// mistake.
func IsNewRun(a *Attempt, account ledger.Ledger) bool {
	return a.PausedFor == 0 && account.Usage.Total() == 0 && account.ToolCalls == 0
}

// EndPause records that the step has made progress, and so is not paused. A step calls it
// before work that may take long. Otherwise the pause ends when the step does.
func EndPause(ctx context.Context, a *Attempt, tx *store.RunTx) error {
	if a.ID.IsFirst() {
		return nil
	}
	return tx.EndPause(ctx, a.Step)
}

// endPauseAfter is [EndPause] in a transaction of its own. It writes nothing unless the
// step is paused.
func endPauseAfter(ctx context.Context, a *Attempt) error {
	if a.ID.IsFirst() {
		return nil
	}
	steps, err := a.Store.PausedSteps(ctx, a.Run.Key)
	if err != nil || !slices.ContainsFunc(steps, func(s store.PausedStep) bool { return s.Run == a.Run.Key && s.Step == a.Step }) {
		return err
	}
	return a.Update(ctx, func(tx *store.RunTx) error { return tx.EndPause(ctx, a.Step) })
}

// reportPause stores a pause, and returns the error that tells the workflow of it.
func reportPause(ctx context.Context, a *Attempt, p *paused) error {
	var outcome *wire.Outcome
	err := a.Update(ctx, func(tx *store.RunTx) (err error) {
		// An attempt that was lost in a crash may have left these behind.
		if err := a.WriteOff(ctx, tx); err != nil {
			return err
		}
		if err := tx.DropAdmissionSlots(ctx, a.Step); err != nil {
			return err
		}
		if outcome, err = a.SaveEnding(ctx, tx, p.ending); err != nil {
			return err
		}
		now := store.Now()
		return tx.PutPause(ctx, a.Step, harness.Pause{
			Reason: p.reason, Detail: p.ending.Message, RunID: a.Run.Key.RunID(), Since: now, RetryAt: now.Add(p.delay),
		})
	})
	if err != nil {
		return Report(ctx, a, err)
	}
	WakeNext(ctx, a)
	return pauseError(outcome, wire.Pause{Reason: p.reason, Delay: p.delay, WakeUps: a.woken})
}
