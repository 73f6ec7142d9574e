package app

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/localhost"
)

// UsesLocalHost reports whether runs go to the local host, and not to a cluster.
func UsesLocalHost() bool { return os.Getenv("BELAY_DATABASE_URL") == "" }

// ErrNoLocalHost is the error of a command that needs the local host when runs go to a
// cluster.
var ErrNoLocalHost = exit.Usagef("BELAY_DATABASE_URL is set, so there is no local host: runs go to your Temporal cluster and belay-worker")

// HostOptions returns the options that start this program as the local host.
func HostOptions() (localhost.Options, error) {
	home, err := localhost.Home()
	if err != nil {
		return localhost.Options{}, err
	}
	program, err := os.Executable()
	return HostOptionsFor(home, program), err
}

// HostOptionsFor returns the options that start a belay program as the host of home.
func HostOptionsFor(home, program string) localhost.Options {
	return localhost.Options{Home: home, Command: []string{program, "serve", "--background"}}
}

// EnsureHost starts or replaces the local host if necessary, and hands it this command's
// keys. A new host also gets the keys of the host that it replaces.
func (a *App) EnsureHost(ctx context.Context, options localhost.Options) (localhost.State, error) {
	before, _ := localhost.Find(options.Home)        // Ensure reports any error that matters.
	held, _ := localhost.HeldKeys(ctx, options.Home) // A host that is down holds none.
	state, err := localhost.Ensure(ctx, options)
	if err != nil && !errors.As(err, new(*localhost.StaleError)) {
		return state, err
	}
	if err == nil && before.PID != 0 && before.PID != state.PID {
		a.Screen.Note("Restarted the local host with this program and its settings.")
	} else {
		held = nil
	}
	a.handKeys(ctx, options.Home, held)
	return state, err
}

// AnyHost returns the running local host, even if it is out of date. If none is
// running, it starts one.
func AnyHost(ctx context.Context) (localhost.State, error) {
	if !UsesLocalHost() {
		return localhost.State{}, ErrNoLocalHost
	}
	options, err := HostOptions()
	if err != nil {
		return localhost.State{}, err
	}
	options.AnyHost = true
	return localhost.Ensure(ctx, options)
}

// KeepHostUp restarts the local host whenever it crashes, until stop is called. It says
// why if the host cannot work: it was stopped, it does not start, or its disk is full. It
// hands this command's keys to each new host, whoever has started it.
func (a *App) KeepHostUp(ctx context.Context) (stop func()) {
	options, err := HostOptions()
	if err != nil || !UsesLocalHost() {
		return func() {}
	}
	var (
		stopped, failing Reminder
		// keyed is the process ID of the last host that was handed the keys.
		keyed int
	)
	report := func(ctx context.Context, wasDown bool, err error) {
		switch {
		case err == nil:
			stopped.Reset()
			failing.Reset()
			if wasDown {
				a.Screen.Note("The local host went down, and has been restarted. Nothing is lost.")
			}
			if state, err := localhost.Find(options.Home); err == nil && state.PID != keyed {
				keyed = state.PID
				a.handKeys(ctx, options.Home, nil)
			}
		case errors.Is(err, localhost.ErrDiskFull): // reportFullDisk says so.
		case errors.Is(err, localhost.ErrStopped):
			if stopped.Due(time.Now()) {
				a.Screen.Warn("%v: the work goes on when a command, such as \"belay serve\", starts it again", err)
			}
		case failing.Due(time.Now()):
			a.Screen.Warn("%v; still trying", err)
		}
	}
	return inBackground(ctx, func(ctx context.Context) {
		defer a.reportFullDisk(ctx)()
		localhost.Watch(ctx, options, func(wasDown bool, err error) { report(ctx, wasDown, err) })
	})
}

// Attend keeps the local host up for a run that a person follows, and warns if the run has no
// worker, until stop is called.
func (a *App) Attend(ctx context.Context, run *belay.Run) (stop func()) {
	stopHost, stopWorker := a.KeepHostUp(ctx), a.reportMissingWorker(ctx, run)
	return func() {
		stopWorker()
		stopHost()
	}
}

// CancelTimeout is how long a command waits for a cancellation to take effect.
const CancelTimeout = 15 * time.Second

// Cancel asks a run to stop, even if ctx has ended. If the local host is down, Cancel starts it,
// because the host would otherwise resume the run at its next start.
func Cancel(ctx context.Context, run *belay.Run) error {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), CancelTimeout)
	defer stop()
	if UsesLocalHost() {
		if _, err := AnyHost(ctx); err != nil {
			return err
		}
	}
	return run.Cancel(ctx)
}

// reportMissingWorker warns whenever a run starts to wait for a worker, until stop is
// called.
func (a *App) reportMissingWorker(ctx context.Context, run *belay.Run) (stop func()) {
	var lastWarning string
	return every(ctx, 5*time.Second, func(ctx context.Context) {
		info, err := run.Info(ctx)
		if err != nil || info.WaitingFor == lastWarning {
			return
		}
		// The local host always has a worker on its own queue. A run there may still be
		// slow to begin, as when an MCP server is being downloaded.
		if UsesLocalHost() && info.TaskQueue == belay.DefaultTaskQueue {
			return
		}
		lastWarning = info.WaitingFor
		if lastWarning != "" {
			a.Screen.Warn("the run is waiting for %s", lastWarning)
		}
	})
}

// every calls f repeatedly in the background, with a pause before each call. stop ends the
// calls, and waits for the current one to return.
func every(ctx context.Context, pause time.Duration, f func(context.Context)) (stop func()) {
	return inBackground(ctx, func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
				f(ctx)
			}
		}
	})
}

// inBackground calls f in a goroutine. stop cancels its context, and waits for it to return.
func inBackground(ctx context.Context, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		f(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}
