package graphrun

import (
	"context"
	"errors"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/graphs/nodecheck"
)

// pauseIfMissing is [toRunError] for the check of a graph's nodes. In a fleet, it pauses the
// run if a node names something that this worker lacks and another may have.
func pauseIfMissing(ctx context.Context, env *runenv.Env, a *step.Attempt, err error) error {
	missing, isMissing := errors.AsType[*nodecheck.MissingError](err)
	err = toRunError(err)
	ending, ends := errors.AsType[*step.Ending](err)
	// A harness that is saved with the run has the same tools on every worker.
	if !isMissing || !ends || !env.Worker.InFleet || missing.IsTool && env.Snapshot.Manifest != nil {
		return err
	}
	if isMistake, err := env.Worker.IsUsersMistake(ctx, a); err != nil {
		return err
	} else if isMistake {
		return ending
	}
	return env.Worker.PauseIfUnable(ctx, a, runenv.Unable(ending))
}
