package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/localhost"
)

// defaultName is the tenant without --tenant, and who owns what starts without --user.
const defaultName = "default"

// usesLocalHost reports whether runs go to the local host, and not to a cluster.
func usesLocalHost() bool { return os.Getenv("BELAY_DATABASE_URL") == "" }

// open returns a client for reading the store, and starts no host. It is closed
// when the command ends.
func (a *app) open(ctx context.Context) (*belay.Client, error) {
	if a.client == nil {
		client, err := belay.Connect(ctx, belay.Config{})
		if err != nil {
			return nil, err
		}
		a.client = client
		if usesLocalHost() {
			home, _ := localhost.Home() // The store has just been opened in this folder.
			if err := localhost.CheckAddress(home); err != nil {
				a.screen.warn("%v", err)
			}
		}
	}
	tenant := cmp.Or(a.tenant, defaultName)
	if a.user == "" {
		return a.client.AsTenant(tenant), nil
	}
	return a.client.As(tenant, a.user), nil
}

// connect returns a client for starting work: a local host is running, with this
// command's keys and code.
func (a *app) connect(ctx context.Context) (*belay.Client, error) {
	client, err := a.open(ctx)
	if err != nil || !usesLocalHost() {
		return client, err
	}
	options, err := hostOptions()
	if err != nil {
		return nil, err
	}
	options.Variables = a.workerVariables
	if options.KeepVariables, err = hasOpenWork(ctx, a.client.AsTenant(cmp.Or(a.tenant, defaultName))); err != nil {
		return nil, err
	}
	_, err = a.ensureHost(ctx, options)
	return client, err
}

// hasOpenWork reports whether a tenant has an unfinished run or a watch.
func hasOpenWork(ctx context.Context, client *belay.Client) (bool, error) {
	for _, err := range client.List(ctx, belay.ListOptions{Open: true}) {
		return true, err
	}
	watches, err := client.Watches(ctx)
	return len(watches) > 0, err
}

// reach is connect for work that is under way. A host that differs and cannot be
// replaced draws only a warning, or a busy run could never be steered or cancelled.
// So does one with a key that this shell lacks, or the run would lose its model.
func (a *app) reach(ctx context.Context) (*belay.Client, error) {
	client, err := a.open(ctx)
	if err != nil || !usesLocalHost() {
		return client, err
	}
	options, err := hostOptions()
	if err != nil {
		return nil, err
	}
	options.KeepVariables = true
	_, err = a.ensureHost(ctx, options)
	if stale, ok := errors.AsType[*localhost.StaleError](err); ok {
		a.screen.warn("going on with the host's own settings, although %v", stale)
		return client, nil
	}
	return client, err
}

// find returns a run from the store, and starts no host.
func (a *app) find(ctx context.Context, id string) (*belay.Run, error) {
	client, err := a.open(ctx)
	if err != nil {
		return nil, err
	}
	return client.Run(ctx, id)
}

// findLive returns a run, and unless it has finished makes sure of a host for it.
func (a *app) findLive(ctx context.Context, id string) (*belay.Run, error) {
	run, err := a.find(ctx, id)
	if err != nil {
		return nil, err
	}
	info, err := run.Info(ctx)
	if err == nil && !info.Status.Finished() {
		_, err = a.reach(ctx)
	}
	return run, err
}

func hostOptions() (localhost.Options, error) {
	home, err := localhost.Home()
	if err != nil {
		return localhost.Options{}, err
	}
	program, err := os.Executable()
	return localhost.Options{Home: home, Command: []string{program, "serve", "--background"}}, err
}

func (a *app) ensureHost(ctx context.Context, options localhost.Options) (localhost.State, error) {
	before, _ := localhost.Find(options.Home) // Ensure reports what matters.
	state, err := localhost.Ensure(ctx, options)
	if stale, ok := errors.AsType[*localhost.StaleError](err); ok && stale.OnlyKeys {
		a.screen.note("The local host keeps its %s, which this environment lacks. To drop that: %s",
			strings.Join(stale.Differs, ", "), a.command("stop"))
		return state, nil
	}
	if err == nil && before.PID != 0 && before.PID != state.PID {
		a.screen.note("Restarted the local host with this environment's keys, endpoints, PATH and program.")
	}
	return state, err
}
