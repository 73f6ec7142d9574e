package runenv

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	defaultChildDepth = 2
	// defaultRevisions applies to a run that asks for a verify command or an output schema.
	defaultRevisions = 3
)

// Setup is a run's harness definition, combined with the run's own settings and with the
// grants and policies of its ancestors and its worker.
type Setup struct {
	Key        runid.Key
	Spec       store.Spec
	Definition harness.Definition
	// Snapshot keeps Definition the same for the rest of the run, even if the worker's
	// harnesses change.
	Snapshot store.HarnessSnapshot

	Grants   harness.Grants
	Policies []approvals.Policy
	// childDepth is how many more levels of subagents there may be.
	childDepth int
	// environment is what the run's root brought from the command that started it.
	environment environ.Run
}

// resolve works out a run's setup. Until the run has begun, it follows the worker's
// harnesses. From then on it follows the snapshot that the run has stored.
func (w *Worker) resolve(ctx context.Context, key runid.Key) (s Setup, err error) {
	// For a root run, the worker takes the place of a parent.
	parent := Setup{Grants: w.Grants, Policies: w.Policies, childDepth: math.MaxInt}
	if key.Depth() > 0 {
		if parent, err = w.resolve(ctx, key.Parent()); err != nil {
			return s, err
		}
	}
	s.Key = key
	if s.environment, err = w.environment(key); err != nil {
		return s, err
	}
	if s.Spec, err = store.SpecRecord.Get(ctx, w.Store.Reader, key); err != nil {
		return s, err
	}
	if s.Snapshot, err = store.OrZero(store.SnapshotRecord.Get(ctx, w.Store.Reader, key)); err != nil {
		return s, err
	}
	if key.Depth() == 0 && s.Spec.Approve == approvals.AllowAuto {
		parent.Policies = append(slices.Clip(parent.Policies), approvals.PolicyFunc(allowAutomatically))
	}
	if s.Snapshot.Outdated {
		if s.Snapshot, err = w.renewSnapshot(ctx, key, s, parent); err != nil {
			return s, err
		}
	}

	s.Policies = parent.Policies
	if s.Spec.Inherits {
		s.Definition = parent.inheritedDefinition()
	} else {
		if s.Definition, err = w.definition(s.Spec, s.Snapshot); err != nil {
			return s, err
		}
		s.Policies = slices.Concat(parent.Policies, s.Definition.Policies)
		if key.Depth() > 0 && len(s.Definition.Policies) > 0 {
			s.Policies = []approvals.Policy{childPolicy{parent: parent.Policies, own: s.Definition.Policies}}
		}
	}
	if s.Snapshot.Models == nil {
		if s.Snapshot, err = w.snapshot(ctx, s, parent); err != nil {
			return s, err
		}
	}

	s.Definition.Models = s.Snapshot.Models
	s.Definition.Instructions = strings.TrimSpace(s.Snapshot.Instructions + "\n\n" + s.Spec.Instructions)
	s.Grants = parent.Grants.Intersect(s.Spec.Grants).Intersect(s.Snapshot.Grants)
	if s.Spec.Subagent {
		parent.childDepth--
	}
	s.childDepth = min(parent.childDepth, *cmp.Or(s.Definition.Limits.ChildDepth, new(defaultChildDepth)))
	if own := s.Definition.Driver.Name; s.Spec.Attempts > 0 && own != "" && own != wire.AgentDriver {
		return s, step.Invalid("only an agent can make several attempts, and harness %q has the driver %q", s.Definition.ID, own)
	}
	if s.Spec.Driver.Name != "" {
		s.Definition.Driver = s.Spec.Driver
	}
	addAnswerChecks(&s.Definition, s.Spec)
	return s, nil
}

// inheritedDefinition returns the definition of a child that uses this run's harness.
func (s *Setup) inheritedDefinition() harness.Definition {
	def := s.Definition
	def.Driver = harness.Driver{}
	// An attempt has its parent's task, and so must pass the same checks.
	if s.Spec.Attempts == 0 {
		def.Completion = nil
	}
	return def
}

// addAnswerChecks adds the completion policies that a run's own settings ask for.
func addAnswerChecks(def *harness.Definition, spec store.Spec) {
	if spec.Verify == "" && spec.OutputSchema == nil {
		return
	}
	if spec.OutputSchema != nil {
		def.Completion = append(slices.Clip(def.Completion), harness.OutputSchema{Schema: spec.OutputSchema})
	}
	if spec.Verify != "" {
		def.Completion = slices.Concat([]harness.CompletionPolicy{harness.Verify{Command: spec.Verify}}, def.Completion)
		def.RevisionEffects = true
	}
	if revisions := def.Budgets.Revisions; revisions == nil || *revisions == 0 {
		def.Budgets.Revisions = new(defaultRevisions * max(spec.Attempts, 1))
	}
}

// definition returns a run's harness: from its snapshot, or else from the manifest that the
// client sent, or else the worker's harness of that name.
func (w *Worker) definition(spec store.Spec, snapshot store.HarnessSnapshot) (harness.Definition, error) {
	manifest, root := snapshot.Manifest, snapshot.Root
	if manifest == nil && spec.Manifest != nil {
		if !w.AllowManifests {
			return harness.Definition{}, step.Invalid("this worker runs only the harnesses that its operator configured, not files from clients")
		}
		manifest, root = spec.Manifest, spec.Root
	}
	if manifest != nil {
		def, err := w.Catalog.Parse(spec.Harness, manifest)
		if err != nil && snapshot.Manifest != nil {
			return def, Unable(step.Invalid("%v", err)) // The worker that saved it could read it.
		} else if err != nil {
			return def, step.Invalid("%v", err)
		}
		def.Root = root
		return def, nil
	}
	def, ok := w.Harnesses[spec.Harness]
	if !ok {
		return def, Lacking(step.Invalid("the worker has no harness %q; it has %s", spec.Harness, sortedKeys(w.Harnesses)))
	}
	return def, nil
}

// Driver returns the name of the run's driver, with its version.
func (s *Setup) Driver() string {
	return drivername.WithVersion(s.Definition.Driver.Name, s.Definition.Driver.Version)
}

// Limits returns the budget of a root run.
func (s *Setup) Limits() budgets.Limits {
	return s.Spec.Budgets.Or(s.Definition.Budgets).Within(s.Spec.Ceiling)
}

// RoleFor returns the role if the harness has a model for it, and otherwise the main role.
func (s *Setup) RoleFor(role string) string {
	if _, ok := s.Definition.Models[role]; ok {
		return role
	}
	return harness.MainRole
}

// Candidates returns the model of a granted role, followed by its fallbacks.
func (s *Setup) Candidates(role string) ([]harness.Model, error) {
	if !s.Grants.AllowsRole(role) {
		return nil, step.Fail(harness.ReasonHostError, "the model role %q is not granted", role)
	}
	m := s.Definition.Models[s.RoleFor(role)]
	if m.Name == "" {
		return nil, step.Invalid("the run needs a model and none is set: name one with --model or BELAY_MODEL")
	}
	return append([]harness.Model{m}, m.Fallback...), nil
}

// Estimate returns about how many input tokens a request has.
func (s *Setup) Estimate(req model.Request) int {
	if estimate := s.Definition.Context.Estimate; estimate != nil {
		return max(estimate(req), 0)
	}
	return model.EstimateTokens(req)
}
