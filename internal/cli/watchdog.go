package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/localhost"
)

// keepHostUp restarts the local host whenever it crashes, until stop is called.
func (a *app) keepHostUp(ctx context.Context) (stop func()) {
	options, err := hostOptions()
	if err != nil || !usesLocalHost() {
		return func() {}
	}
	var said string
	return every(ctx, time.Second, func(ctx context.Context) {
		_, down := localhost.Find(options.Home)
		_, err := localhost.Revive(ctx, options)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if said = ""; down != nil {
				a.screen.note("The local host went down, and has been restarted. Nothing is lost.")
			}
		case err.Error() == said:
		case errors.Is(err, localhost.ErrStopped):
			said = err.Error()
			a.screen.warn("%v: the work goes on when a command, such as \"belay serve\", starts it again", err)
		default:
			said = err.Error()
			a.screen.warn("%v; still trying", err)
		}
	})
}

// reportMissingWorker says when a run cannot go on for want of a worker, until stop
// is called.
func (a *app) reportMissingWorker(ctx context.Context, run *belay.Run) (stop func()) {
	var said string
	return every(ctx, 5*time.Second, func(ctx context.Context) {
		info, err := run.Info(ctx)
		if err != nil || info.WaitingFor == said {
			return
		}
		if said = info.WaitingFor; said != "" {
			a.screen.warn("the run is waiting for %s", said)
		}
	})
}

// every calls f in the background after each pause. stop waits for it to return.
func every(ctx context.Context, pause time.Duration, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
				f(ctx)
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// noteIdleHost says when runs that look alive have no host to work on them.
func (a *app) noteIdleHost(runs ...belay.Summary) {
	open := slices.IndexFunc(runs, func(run belay.Summary) bool { return !run.Status.Finished() })
	if open < 0 || !usesLocalHost() {
		return
	}
	if home, err := localhost.Home(); err == nil {
		if _, err := localhost.Find(home); errors.Is(err, localhost.ErrNotRunning) {
			a.screen.warn("the local host is down, so open runs are paused: resume them with %s", a.command("attach", runs[open].ID))
		}
	}
}
