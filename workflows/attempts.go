package workflows

import (
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
)

var attemptsDriver = Driver{Name: drivername.Attempts, Drive: driveAttempts}

// driveAttempts gives the run's task to several children at once, each in its own worktree. The
// run ends as the best of them did.
func driveAttempts(run *Run) (Text, error) {
	children, err := runStep[[]runid.Key](run.ctx, run.exec, wire.StartAttempts, "", struct{}{})
	if err != nil {
		return Text{}, err
	}
	for _, child := range children {
		run.Go(func(run *Run) error {
			run.exec.runChildWorkflow(run.ctx, child)
			return run.ctx.Err()
		})
	}
	if err := run.Wait(); err != nil {
		return Text{}, err
	}
	best, err := runStep[wire.Outcome](run.ctx, run.exec, wire.CompareAttempts, "", children)
	if err == nil && best.Status != harness.Completed {
		err = asError(&best)
	}
	return Text(best.Text), err
}
