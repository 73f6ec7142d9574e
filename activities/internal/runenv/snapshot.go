package runenv

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/suggest"
)

// snapshot records a new run's definition as it stands, and fixes the model and the price of
// each role.
func (w *Worker) snapshot(ctx context.Context, s, parent Setup) (snapshot store.HarnessSnapshot, err error) {
	def := s.Definition
	snapshot = store.HarnessSnapshot{Instructions: def.Instructions, Grants: def.Grants, Models: map[string]harness.Model{}}
	if snapshot.Root, err = filepath.Abs(def.Root); err != nil {
		return snapshot, err
	}
	if !s.Spec.Inherits {
		// A definition that holds Go code cannot be exported, and then has no manifest.
		snapshot.Manifest, _ = w.Catalog.Export(def)
	}

	main, known := def.Models[cmp.Or(s.Spec.Role, harness.MainRole)]
	if role := s.Spec.Role; role != "" && role != harness.MainRole && !known {
		return snapshot, step.Invalid("harness %q has no model role %q: %s", def.ID, role, suggest.For(role, slices.Sorted(maps.Keys(def.Models))))
	} else if role != "" && !parent.Grants.Intersect(s.Spec.Grants).Intersect(def.Grants).AllowsRole(role) {
		return snapshot, step.Invalid("the model role %q is not granted", role)
	}
	switch inherited := parent.Definition.Models[harness.MainRole]; {
	case s.Spec.Model != "" && main.Name == "":
		main.Name = s.Spec.Model
	case s.Spec.Model != "" && s.Spec.Model != main.Name:
		// The price and the window describe the model that is being replaced.
		main.Name, main.Price, main.ContextWindow = s.Spec.Model, nil, 0
	case main.Name == "" && inherited.Name != "":
		main = withSampling(inherited, main)
	case main.Name == "" && s.Spec.Driver.Name == "" && def.Driver.Name == "":
		choice, err := w.defaultModel(ctx, s.environment)
		if err != nil {
			return snapshot, Unable(step.Invalid("%v", err))
		}
		main.Name, snapshot.Chosen, snapshot.ChosenBecause = choice.Model, true, choice.Reason
	}
	main.ContextWindow = cmp.Or(s.Spec.ContextWindow, main.ContextWindow)
	main = withSampling(main, harness.Model{Effort: s.Spec.Effort, Temperature: s.Spec.Temperature, MaxOutputTokens: s.Spec.MaxOutputTokens})

	maps.Copy(snapshot.Models, def.Models)
	snapshot.Models[harness.MainRole] = main
	for role, m := range snapshot.Models {
		if m.Name == "" {
			m.Name, m.Price, m.ContextWindow = main.Name, cmp.Or(m.Price, main.Price), cmp.Or(m.ContextWindow, main.ContextWindow)
		}
		snapshot.Models[role] = w.completeModel(m, s, snapshot.Root)
	}
	return snapshot, nil
}

// withSampling returns m and its fallbacks with the effort, temperature and output limit that
// overrides sets.
func withSampling(m, overrides harness.Model) harness.Model {
	m.Effort = cmp.Or(overrides.Effort, m.Effort)
	m.Temperature = cmp.Or(overrides.Temperature, m.Temperature)
	m.MaxOutputTokens = cmp.Or(overrides.MaxOutputTokens, m.MaxOutputTokens)
	m.Fallback = slices.Clone(m.Fallback)
	for i, fallback := range m.Fallback {
		m.Fallback[i] = withSampling(fallback, overrides)
	}
	return m
}

// completeModel gives a model and its fallbacks their prices, and makes the path of a script
// absolute. A price in the harness comes first, then one in the run's settings, then the worker's.
func (w *Worker) completeModel(m harness.Model, s Setup, root string) harness.Model {
	if price, ok := s.Spec.Prices[m.Name]; ok && m.Price == nil {
		m.Price = &price
	}
	if m.Price == nil {
		m.Price = w.price(m.Name, s.environment)
	}
	if m.ContextWindow > 0 && m.MaxOutputTokens >= m.ContextWindow {
		m.MaxOutputTokens = 0 // The limit was chosen for a larger window, so the default applies.
	}
	m.Name = providers.Anchor(m.Name, root)
	m.Fallback = slices.Clone(m.Fallback)
	for i, fallback := range m.Fallback {
		m.Fallback[i] = w.completeModel(fallback, s, root)
	}
	return m
}
