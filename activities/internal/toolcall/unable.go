package toolcall

import (
	"context"
	"errors"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

// awaitAbleWorker returns the error that passes the call to another worker, or pauses the run,
// if this worker lacks the call's tool or the run's workspace. It returns nil once the run may
// wait no longer, and the call then fails for what is missing.
func (c *call) awaitAbleWorker(ctx context.Context, toolExists bool) error {
	var cause error
	switch w := c.env.Worker; {
	case toolExists:
		cause = c.env.CheckWorkspace()
	// A model or a driver can go on without a tool, which a deploy may have removed for good.
	// So its call waits only for as long as a deploy takes.
	case c.node.InGraph, w.InFleet && !c.Withheld && c.attempt.PausedFor < w.AbsenceLimit():
		cause = runenv.Unable(step.Fail(harness.ReasonHostError, "the worker has no tool %q in its harness %q", clip.Line(c.Name, 200), c.env.Definition.ID))
	}
	err := c.env.Worker.PauseIfUnable(ctx, c.attempt, cause)
	if _, ends := errors.AsType[*step.Ending](err); ends {
		return nil
	}
	return err
}
