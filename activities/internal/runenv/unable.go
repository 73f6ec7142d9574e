package runenv

import (
	"context"
	"errors"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

const (
	// triesBeforePausing gives other workers a quick chance at the step.
	triesBeforePausing = 3
	// triesBeforeFailing applies to a run that has begun and may not pause. Such a run is
	// worth retrying, because whatever failed worked before.
	triesBeforeFailing = 8
)

// unable is an ending that is due to the condition of this worker, and not to the run.
type unable struct {
	pauseReason string
	ending      *step.Ending
	// named is set if the run's user named the thing that the worker lacks.
	named bool
}

func (u *unable) Error() string { return u.ending.Message }
func (u *unable) Unwrap() error { return u.ending }

// Unable marks an ending as due to something that this worker lacks, and that another worker
// or a later deploy may have. Pass the error to [Worker.PauseIfUnable].
func Unable(ending *step.Ending) error {
	return &unable{pauseReason: harness.PauseWorkerUnable, ending: ending}
}

// Lacking is [Unable] for something that the run's user has named, and so may have misspelt.
func Lacking(ending *step.Ending) error {
	return &unable{pauseReason: harness.PauseWorkerUnable, ending: ending, named: true}
}

// IsUsersMistake reports whether a run should fail at once for naming something that this worker
// lacks. It should if it is new, unless its fleet has lately had workers with other settings.
func (w *Worker) IsUsersMistake(ctx context.Context, a *step.Attempt) (bool, error) {
	account, err := w.Store.Ledger(ctx, a.Run.Key)
	if err != nil || !step.IsNewRun(a, account) {
		return false, err
	}
	if !w.InFleet {
		return true, nil
	}
	differ, err := w.WorkersDiffer(ctx, w.Store.Reader)
	return !differ, err
}

// WorkersDiffer reports whether the fleet has lately had a worker with other settings than this one.
func (w *Worker) WorkersDiffer(ctx context.Context, r store.Reader) (bool, error) {
	return r.HasOtherWorkerSettings(ctx, w.TaskQueue, w.Self.SettingsDigest, store.Now().Add(-w.AbsenceLimit()))
}

// PauseIfUnable turns an error from [Unable] into a retry, which may reach another worker,
// and after a few of those into a pause. It returns any other error unchanged.
//
// A new run fails at once if its user has most likely made a mistake. That is always so outside
// a fleet. In a fleet, or in a graph that continues earlier work, it is so only for an error from
// [Lacking], and only while all the workers are alike.
func (w *Worker) PauseIfUnable(ctx context.Context, a *step.Attempt, cause error) error {
	u, ok := errors.AsType[*unable](cause)
	if !ok {
		return cause
	}
	spec, err := store.SpecRecord.Get(ctx, w.Store.Reader, a.Run.Key)
	if err != nil {
		return err
	}
	if !a.Run.Begun && (u.named || !w.InFleet && spec.Continues == "") {
		if isMistake, err := w.IsUsersMistake(ctx, a); err != nil {
			return err
		} else if isMistake {
			return u.ending
		}
	}
	// The workflow learns of the deadline only when the run begins.
	if !a.Run.Begun && spec.Timeout > 0 && store.Now().Sub(a.Run.CreatedAt) > spec.Timeout {
		return &step.Ending{Status: harness.Cancelled, Reason: harness.ReasonDeadlineExceeded, Message: "the run reached its deadline before it could begin: " + u.ending.Message}
	}
	mayPause := step.CanPause(a, spec)
	switch {
	case mayPause && a.ID.Attempt >= triesBeforePausing:
		return step.Pause(a, spec, u.pauseReason, u.ending, 0)
	case mayPause, a.Run.Begun && a.PausedFor == 0 && a.ID.Attempt < triesBeforeFailing:
		return step.RetryLater(a, u, 0)
	}
	return u.ending
}
