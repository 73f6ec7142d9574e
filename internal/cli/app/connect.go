package app

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/runid"
)

// defaultName is the tenant if there is no --tenant, and the owner of new runs if there is
// no --user.
const defaultName = "default"

// OpenStore returns a client for reading the store. It starts no host. The client is
// closed when the command ends.
func (a *App) OpenStore(ctx context.Context) (*belay.Client, error) {
	if a.client == nil {
		if UsesLocalHost() {
			a.home, _ = localhost.Home() // Connect reports the error.
		}
		client, err := belay.Connect(ctx, belay.Config{})
		if err != nil {
			return nil, cmp.Or(a.CheckDisk(), err)
		}
		a.client = client
		if UsesLocalHost() {
			if err := localhost.CheckAddress(a.home); err != nil {
				a.Screen.Warn("%v", err)
			}
		}
	}
	tenant := cmp.Or(a.Tenant, defaultName)
	if a.User == "" {
		return a.client.AsTenant(tenant), nil
	}
	return a.client.As(tenant, a.User), nil
}

// Identity returns the tenant and the user who own the runs that this command would start.
func (a *App) Identity() (tenant, user string, err error) {
	tenant, user = cmp.Or(a.Tenant, defaultName), cmp.Or(a.User, defaultName)
	if !runid.Valid(tenant) || !runid.Valid(user) {
		err = exit.Usagef("--tenant and --user must each be %s", runid.Rule)
	}
	return tenant, user, err
}

// OpenOwnRuns is like [App.OpenStore], but the client sees only the user's own runs and sessions,
// even without --user.
func (a *App) OpenOwnRuns(ctx context.Context) (*belay.Client, error) {
	client, err := a.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	return client.As(cmp.Or(a.Tenant, defaultName), cmp.Or(a.User, defaultName)), nil
}

// ConnectToStart returns a client for starting a run or a watch. If runs go to the local
// host, it makes sure that the host is running this program, and has this command's keys.
func (a *App) ConnectToStart(ctx context.Context) (*belay.Client, error) {
	client, err := a.OpenStore(ctx)
	if err != nil || !UsesLocalHost() {
		return client, err
	}
	if err := a.CheckDisk(); err != nil {
		return nil, err
	}
	options, err := HostOptions()
	if err != nil {
		return nil, err
	}
	_, err = a.EnsureHost(ctx, options)
	return client, err
}

// ConnectToExisting returns a client for a run or a watch that already exists. Unlike
// [App.ConnectToStart], it only warns if the host is out of date and cannot be replaced.
// An error would make it impossible to steer or cancel a busy run.
func (a *App) ConnectToExisting(ctx context.Context) (*belay.Client, error) {
	client, err := a.ConnectToStart(ctx)
	if stale, ok := errors.AsType[*localhost.StaleError](err); ok {
		a.Screen.Warn("going on with the host's own settings, although %v", stale)
		return client, nil
	}
	return client, err
}

// FindRun returns a run from the store, and starts no host.
func (a *App) FindRun(ctx context.Context, id string) (*belay.Run, error) {
	client, err := a.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	return client.Run(ctx, id)
}

// FindLiveRun returns a run. If the run has not finished, it also makes sure that a host
// is running, and gives the run this command's keys if it needs them.
func (a *App) FindLiveRun(ctx context.Context, id string) (*belay.Run, error) {
	run, err := a.FindRun(ctx, id)
	if err != nil {
		return nil, err
	}
	info, err := run.Info(ctx)
	if err != nil || info.Status.Finished() {
		return run, err
	}
	replaced, err := a.replaceKeys(ctx, info)
	if err != nil {
		// The command may be a cancel, which must work all the same.
		a.Screen.Warn("could not give the run this shell's keys: %v", err)
	}
	if _, err := a.ConnectToExisting(ctx); err != nil || !replaced || info.Paused == nil {
		return run, err
	}
	return run, resumeAll(ctx, []*belay.Run{run})
}

// RunSettings returns the settings of the run with this ID.
func (a *App) RunSettings(ctx context.Context, runID string) (belay.Request, error) {
	run, err := a.FindRun(ctx, runID)
	if err != nil {
		return belay.Request{}, err
	}
	return run.Settings(ctx)
}

// LastRunIn returns the user's newest run in a workspace.
func (a *App) LastRunIn(ctx context.Context, workspace string) (last belay.Summary, err error) {
	client, err := a.OpenOwnRuns(ctx)
	if err != nil {
		return last, err
	}
	if workspace, err = filepath.Abs(workspace); err != nil {
		return last, err
	}
	for run, err := range client.List(ctx, belay.ListOptions{Workspace: workspace}) {
		return run, err
	}
	return last, exit.Usagef("there is no session to continue in %s: leave out --continue to start one", workspace)
}

// LastRunOf returns the newest run of one of the user's sessions.
func (a *App) LastRunOf(ctx context.Context, session string) (last belay.Summary, err error) {
	client, err := a.OpenOwnRuns(ctx)
	if err != nil {
		return last, err
	}
	if session != "" {
		for run, err := range client.List(ctx, belay.ListOptions{Session: session}) {
			return run, err
		}
	}
	return last, exit.Usagef("you have no session %q: %s lists them", session, a.ShellCommand("sessions"))
}
