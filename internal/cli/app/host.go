package app

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/localhost"
)

// UsesLocalHost reports whether runs go to the local host, and not to a cluster.
func UsesLocalHost() bool { return os.Getenv("BELAY_DATABASE_URL") == "" }

var ErrNoLocalHost = exit.Usagef("BELAY_DATABASE_URL is set, so there is no local host: runs go to your Temporal cluster and belay-worker")

func HostOptions() (localhost.Options, error) {
	home, err := localhost.Home()
	if err != nil {
		return localhost.Options{}, err
	}
	program, err := os.Executable()
	return localhost.Options{Home: home, Command: []string{program, "serve", "--background"}}, err
}

func (a *App) EnsureHost(ctx context.Context, options localhost.Options) (localhost.State, error) {
	before, _ := localhost.Find(options.Home) // Ensure reports what matters.
	state, err := localhost.Ensure(ctx, options)
	if stale, ok := errors.AsType[*localhost.StaleError](err); ok && stale.OnlyKeys {
		a.Screen.Note("The local host keeps its %s, which this environment lacks. To drop that: %s",
			strings.Join(stale.Differs, ", "), a.ShellCommand("stop"))
		return state, nil
	}
	if err == nil && before.PID != 0 && before.PID != state.PID {
		a.Screen.Note("Restarted the local host with this environment's keys, endpoints, PATH and program.")
	}
	return state, err
}

// AnyHost returns the local host whatever its environment, starting one if need be.
func AnyHost(ctx context.Context) (localhost.State, error) {
	if !UsesLocalHost() {
		return localhost.State{}, ErrNoLocalHost
	}
	options, err := HostOptions()
	if err != nil {
		return localhost.State{}, err
	}
	options.AnyEnv = true
	return localhost.Ensure(ctx, options)
}

// KeepHostUp restarts the local host whenever it crashes, until stop is called.
func (a *App) KeepHostUp(ctx context.Context) (stop func()) {
	options, err := HostOptions()
	if err != nil || !UsesLocalHost() {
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
				a.Screen.Note("The local host went down, and has been restarted. Nothing is lost.")
			}
		case err.Error() == said:
		case errors.Is(err, localhost.ErrStopped):
			said = err.Error()
			a.Screen.Warn("%v: the work goes on when a command, such as \"belay serve\", starts it again", err)
		default:
			said = err.Error()
			a.Screen.Warn("%v; still trying", err)
		}
	})
}

// ReportMissingWorker says when a run cannot go on for want of a worker, until stop
// is called.
func (a *App) ReportMissingWorker(ctx context.Context, run *belay.Run) (stop func()) {
	var said string
	return every(ctx, 5*time.Second, func(ctx context.Context) {
		info, err := run.Info(ctx)
		if err != nil || info.WaitingFor == said {
			return
		}
		if said = info.WaitingFor; said != "" {
			a.Screen.Warn("the run is waiting for %s", said)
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
