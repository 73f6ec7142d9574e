package runenv

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// builtinDrivers are the drivers that every worker has. The empty name is the default one.
var builtinDrivers = []string{
	"", wire.AgentDriver, drivername.Graph, drivername.Repeat, drivername.Plan, drivername.Team, drivername.Attempts, drivername.Compact,
}

// CheckSpec reports why this worker would refuse a root run with the given spec.
func (w *Worker) CheckSpec(ctx context.Context, owner harness.Identity, spec store.Spec) (err error) {
	s := Setup{Spec: spec}
	if s.Definition, err = w.definition(spec, store.HarnessSnapshot{}); err != nil {
		return err
	}
	if s.Snapshot, err = w.snapshot(ctx, s, Setup{}); err != nil {
		return err
	}
	s.Definition.Models = s.Snapshot.Models
	return w.check(ctx, store.Run{Identity: owner}, s)
}

// check refuses a new run that could not work, before any of its abilities is bound.
func (w *Worker) check(ctx context.Context, run store.Run, s Setup) error {
	if _, err := s.Definition.Describe(); err != nil {
		return step.Invalid("%v", err)
	}
	if driver := s.Driver(); !slices.Contains(builtinDrivers, driver) && !slices.Contains(w.Drivers, driver) {
		return Lacking(step.Invalid("the worker has no driver %q", driver))
	}
	if err := w.Confinement.refuseExcess(run, s); err != nil {
		return err
	}
	limits := s.Limits()
	if run.Key.Depth() > 0 {
		account, err := w.Store.Ledger(ctx, run.Key)
		if err != nil {
			return err
		}
		limits = account.Limits
	} else if err := limits.Validate(); err != nil {
		return step.Invalid("%v", err)
	}
	if err := roots.CheckWorkspace(s.Spec.Workspace); err != nil {
		return Lacking(step.Invalid("on the worker, %v", err))
	}
	return w.checkModels(s.Definition.Models, limits)
}

func (w *Worker) checkModels(roles map[string]harness.Model, limits budgets.Limits) error {
	for _, role := range roles {
		for _, m := range slices.Concat([]harness.Model{role}, role.Fallback) {
			if err := w.checkModel(m, limits); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Worker) checkModel(m harness.Model, limits budgets.Limits) error {
	if m.Name == "" {
		return nil
	}
	provider, _, err := providers.Split(m.Name)
	if err != nil {
		return step.Invalid("%v", err)
	}
	if w.Providers[provider] == nil {
		return Lacking(step.Invalid("model %q: the worker has no provider %q; it has %s", m.Name, provider, sortedKeys(w.Providers)))
	}
	if m.Price == nil && limits.Cost != nil && *limits.Cost != budgets.Unlimited {
		return Lacking(step.Invalid("the run has a limit on cost, but model %q has no price: "+
			"Belay's catalogue lacks one, so set it in the harness or under prices in config.yaml", m.Name))
	}
	return nil
}

func sortedKeys[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), ", ") }
