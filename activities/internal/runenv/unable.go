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
}

func (u *unable) Error() string { return u.ending.Message }
func (u *unable) Unwrap() error { return u.ending }

// Unable marks an ending as due to something that this worker lacks, and that another worker
// or a later deploy may have. Pass the error to [Worker.PauseIfUnable].
func Unable(ending *step.Ending) error { return &unable{harness.PauseWorkerUnable, ending} }

// PauseIfUnable turns an error from [Unable] into a retry, which may reach another worker,
// and after a few of those into a pause. It returns any other error unchanged.
//
// Outside a fleet, a new run fails at once, because its user has most likely made a mistake.
func (w *Worker) PauseIfUnable(ctx context.Context, a *step.Attempt, cause error) error {
	u, ok := errors.AsType[*unable](cause)
	if !ok {
		return cause
	}
	spec, err := store.SpecRecord.Get(ctx, w.Store.Reader, a.Run.Key)
	if err != nil {
		return err
	}
	account, err := w.Store.Ledger(ctx, a.Run.Key)
	if err != nil {
		return err
	}
	mayPause := step.CanPause(a, spec) && (a.Run.Begun || w.InFleet || !step.IsNewRun(a, account))
	switch {
	case mayPause && a.ID.Attempt >= triesBeforePausing:
		return step.Pause(a, spec, u.pauseReason, u.ending, 0)
	case mayPause, a.Run.Begun && a.PausedFor == 0 && a.ID.Attempt < triesBeforeFailing:
		return step.RetryLater(a, u, 0)
	}
	return u.ending
}
