package runenv

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// environment returns the environment that a run's root brought with it. A confined worker
// uses none, because variables such as PATH choose which programs it starts outside the
// sandbox, and an address variable chooses where its keys go.
func (w *Worker) environment(key runid.Key) (environ.Run, error) {
	run, err := w.Environments.Get(string(key.Root()))
	switch {
	case err != nil || w.Confinement == nil:
		return run, err
	case len(run.Passed) > 0:
		return environ.Run{}, step.Invalid("the workers' operator lets no run set variables: start it without --env")
	}
	return environ.Run{}, nil
}

// giveVariables gives a run's abilities the variables that the run brought.
// It also hides the home that holds them, and the saved keys, if that is not the worker's
// state folder, which is always hidden.
func (w *Worker) giveVariables(env *harness.Env, run environ.Run) {
	if home := filepath.Dir(string(w.Environments)); w.Environments != "" && home != w.StateDir {
		env.Hidden = append(slices.Clip(env.Hidden), home)
	}
	if run.Inherited || len(run.Passed) > 0 {
		env.Environ, env.PassedVariables = run.Over(environ.Of(nil)).List(), run.PassedNames()
	}
}

// Provider returns a run's provider of a name, or nil if the worker has none. It reads
// the run's environment again, because a run can be given a new key at any time.
func (w *Worker) Provider(key runid.Key, name string) (model.Provider, error) {
	run, err := w.environment(key)
	if err != nil {
		return nil, err
	}
	if own := w.RunProviders.Get(name, run); own != nil {
		return own, nil
	}
	return w.Providers[name], nil
}

// defaultModel chooses the model of a run that names none.
func (w *Worker) defaultModel(ctx context.Context, run environ.Run) (providers.Choice, error) {
	if w.RunProviders == nil {
		return w.DefaultModel(ctx)
	}
	return w.RunProviders.Set(run).Default(ctx)
}

// price returns the price of a model at the address that a run uses, or nil if it is unknown.
func (w *Worker) price(name string, run environ.Run) *budgets.Price {
	provider, _, _ := providers.Split(name)
	if own := w.RunProviders.Get(provider, run); own != nil {
		return providers.Set{own}.Price(name)
	}
	if w.Price == nil {
		return nil
	}
	return w.Price(name)
}

// FinishEnvironment deletes the secrets of a root run that has finished. If that fails,
// [Worker.SweepEnvironments] tries again.
func (w *Worker) FinishEnvironment(key runid.Key) {
	if err := w.Environments.Finish(string(key)); err != nil {
		w.Logger.Warn("could not delete a run's environment", zap.String("run", string(key)), zap.Error(err))
	}
}

// SweepEnvironments deletes what is left of the environments of runs that have been
// removed, and of runs that finished just before a crash.
func (w *Worker) SweepEnvironments(ctx context.Context) error {
	for _, key := range w.Environments.Keys() {
		if wire.IsSchedule(key) {
			continue // It is deleted with its schedule.
		}
		run, err := w.Store.Run(ctx, runid.Key(key))
		if errors.Is(err, store.ErrNotFound) {
			err = w.Environments.Put(key, environ.Run{})
		} else if err == nil && run.Status.Finished() {
			err = w.Environments.Finish(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
