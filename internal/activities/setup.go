package activities

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	defaultChildDepth = 2
	defaultRevisions  = 3
)

// setup is a run's definition, with the word of its request, its ancestors and
// its worker worked in.
type setup struct {
	spec store.Spec
	def  harness.Definition
	// pin is what keeps def the same for the rest of the run.
	pin store.Pin

	grants   harness.Grants
	policies []approvals.Policy
	// childDepth is how many more levels of subagents there may be.
	childDepth int
}

// setUp works out a run's setup. Until the run has begun, that follows the
// worker's definitions; from then on, its pin.
func (a *Activities) setUp(ctx context.Context, key wire.Key) (s setup, err error) {
	above := setup{grants: a.config.Grants, policies: a.config.Policies, childDepth: 1 << 30}
	if key.Depth() > 0 {
		if above, err = a.setUp(ctx, key.Parent()); err != nil {
			return s, err
		}
	}
	if s.spec, err = store.SpecRecord.Get(ctx, a.store.Reader, key); err != nil {
		return s, err
	}
	pin, err := store.OrZero(store.PinRecord.Get(ctx, a.store.Reader, key))
	if err != nil {
		return s, err
	}

	s.policies = above.policies
	if s.spec.Inherits {
		s.def = above.def
		s.def.Driver, s.def.Completion = harness.Driver{}, nil
	} else {
		if s.def, err = a.definition(s.spec, pin); err != nil {
			return s, err
		}
		s.policies = slices.Concat(above.policies, s.def.Policies)
		if key.Depth() > 0 && len(s.def.Policies) > 0 {
			s.policies = []approvals.Policy{narrowed{parent: above.policies, own: s.def.Policies}}
		}
	}
	if s.pin = pin; pin.Models == nil {
		if s.pin, err = a.pin(ctx, s, above); err != nil {
			return s, err
		}
	}

	s.def.Models = s.pin.Models
	s.def.Instructions = strings.TrimSpace(s.pin.Instructions + "\n\n" + s.spec.Instructions)
	s.grants = above.grants.Intersect(s.spec.Grants).Intersect(s.pin.Grants)
	if s.spec.Subagent {
		above.childDepth--
	}
	s.childDepth = min(above.childDepth, *cmp.Or(s.def.Limits.ChildDepth, new(defaultChildDepth)))
	if s.spec.Driver.Name != "" {
		s.def.Driver = s.spec.Driver
	}
	if s.spec.OutputSchema != nil {
		s.def.Completion = append(slices.Clip(s.def.Completion), harness.OutputSchema{Schema: s.spec.OutputSchema})
	}
	if s.spec.Verify != "" {
		s.def.Completion = slices.Concat([]harness.CompletionPolicy{harness.Verify{Command: s.spec.Verify}}, s.def.Completion)
		s.def.RevisionEffects = true
	}
	if s.spec.Verify != "" || s.spec.OutputSchema != nil {
		if revisions := s.def.Budgets.Revisions; revisions == nil || *revisions == 0 {
			s.def.Budgets.Revisions = new(defaultRevisions)
		}
	}
	return s, nil
}

func (a *Activities) definition(spec store.Spec, pin store.Pin) (harness.Definition, error) {
	manifest, root := pin.Manifest, pin.Root
	if manifest == nil && spec.Manifest != nil {
		if !a.config.AllowManifests {
			return harness.Definition{}, invalid("this worker runs only the harnesses that its operator configured, not files from clients")
		}
		manifest, root = spec.Manifest, spec.Root
	}
	if manifest != nil {
		def, err := a.config.Catalog.Parse(spec.Harness, manifest)
		if err != nil {
			return def, invalid("%v", err)
		}
		def.Root = root
		return def, nil
	}
	def, ok := a.config.Harnesses[spec.Harness]
	if !ok {
		return def, invalid("the worker has no harness %q; it has %s",
			spec.Harness, sortedKeys(a.config.Harnesses))
	}
	return def, nil
}

func sortedKeys[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), ", ") }

func invalid(format string, args ...any) *ending {
	return fail(harness.ReasonInvalidRequest, format, args...)
}

// pin fixes the definition as it stands, and settles the model of each role.
func (a *Activities) pin(ctx context.Context, s, above setup) (pin store.Pin, err error) {
	pin = store.Pin{Instructions: s.def.Instructions, Grants: s.def.Grants, Models: map[string]harness.Model{}}
	if pin.Root, err = filepath.Abs(s.def.Root); err != nil {
		return pin, err
	}
	if !s.spec.Inherits {
		// A definition that holds Go code cannot be exported.
		pin.Manifest, _ = a.config.Catalog.Export(s.def)
	}

	main := s.def.Models[harness.MainRole]
	switch inherited := above.def.Models[harness.MainRole]; {
	case s.spec.Model != "" && main.Name == "":
		main.Name = s.spec.Model
	case s.spec.Model != "" && s.spec.Model != main.Name:
		// The price and the window describe the model that is being replaced.
		main.Name, main.Price, main.ContextWindow = s.spec.Model, nil, 0
	case main.Name == "" && inherited.Name != "":
		main = withSampling(inherited, main)
	case main.Name == "" && s.spec.Driver.Name == "" && s.def.Driver.Name == "":
		choice, err := a.config.DefaultModel(ctx)
		if err != nil {
			return pin, invalid("%v", err)
		}
		main.Name = choice.Model
		pin.Chosen, pin.ChosenBecause = true, choice.Reason
	}
	main.ContextWindow = cmp.Or(s.spec.ContextWindow, main.ContextWindow)
	main = withSampling(main, harness.Model{Effort: s.spec.Effort, Temperature: s.spec.Temperature, MaxOutputTokens: s.spec.MaxOutputTokens})

	maps.Copy(pin.Models, s.def.Models)
	pin.Models[harness.MainRole] = main
	for role, m := range pin.Models {
		if m.Name == "" {
			m.Name, m.Price, m.ContextWindow = main.Name, cmp.Or(m.Price, main.Price), cmp.Or(m.ContextWindow, main.ContextWindow)
		}
		pin.Models[role] = a.complete(m, s.spec, pin.Root)
	}
	return pin, nil
}

// withSampling returns m and its fallbacks with the effort, temperature and
// output limit that overrides sets.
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

// complete gives a model and its fallbacks their prices and absolute paths. A
// price in the harness overrides one in the request, which overrides the worker's.
// The result is pinned, so a run keeps the prices that it began with.
func (a *Activities) complete(m harness.Model, spec store.Spec, root string) harness.Model {
	if price, ok := spec.Prices[m.Name]; ok && m.Price == nil {
		m.Price = &price
	}
	if m.Price == nil && a.config.Price != nil {
		m.Price = a.config.Price(m.Name)
	}
	if m.ContextWindow > 0 && m.MaxOutputTokens >= m.ContextWindow {
		m.MaxOutputTokens = 0 // The limit was chosen for a larger window, so the default applies.
	}
	m.Name = providers.Anchor(m.Name, root)
	m.Fallback = slices.Clone(m.Fallback)
	for i, fallback := range m.Fallback {
		m.Fallback[i] = a.complete(fallback, spec, root)
	}
	return m
}

// roleFor returns the role for one of Belay's own purposes: the main one, unless
// the definition has a model for it.
func (s setup) roleFor(role string) string {
	if _, ok := s.def.Models[role]; ok {
		return role
	}
	return harness.MainRole
}

// candidates returns the models of a granted role, in the order to try them.
func (s setup) candidates(role string) ([]harness.Model, error) {
	if !s.grants.AllowsRole(role) {
		return nil, fail(harness.ReasonHostError, "the model role %q is not granted", role)
	}
	m := s.def.Models[s.roleFor(role)]
	if m.Name == "" {
		return nil, invalid("the run needs a model and none is set: name one with --model or BELAY_MODEL")
	}
	return append([]harness.Model{m}, m.Fallback...), nil
}

func (s setup) estimate(req model.Request) int {
	if s.def.Context.Estimate != nil {
		return max(s.def.Context.Estimate(req), 0)
	}
	return model.EstimateTokens(req)
}
