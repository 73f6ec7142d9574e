package maintenance

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
)

const (
	tidyInterval  = 2 * time.Second
	probeInterval = time.Minute
)

// Tidy releases what this worker holds for runs and sessions that have ended elsewhere, and keeps its
// knowledge of the search attributes current, until ctx is done.
func Tidy(ctx context.Context, w *runenv.Worker, c client.Client) {
	var (
		orphans              = orphanAborter{worker: w}
		lastProbe, lastSweep time.Time
	)
	for step.Sleep(ctx, tidyInterval) {
		err := errors.Join(orphans.abortAll(ctx), w.ReleaseClosedSessions(ctx))
		if time.Since(lastProbe) > probeInterval {
			lastProbe = time.Now()
			ProbeSearchAttributes(ctx, w, c)
		}
		if time.Since(lastSweep) > pruneInterval {
			lastSweep = time.Now()
			err = errors.Join(err, w.SweepEnvironments(ctx))
		}
		if err != nil && ctx.Err() == nil {
			w.Logger.Warn("could not release what ended runs have left", zap.Error(err))
		}
	}
}
