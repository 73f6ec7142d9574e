// Package binding prepares a harness's abilities for one run. Binding an ability
// gives its tools, instructions, context sources and middleware, and [Bind] combines
// those of all the abilities in a [Set].
//
// The package enforces the rules that involve more than one ability: unique names,
// the order of middleware, the limits on context sources, and which tools a model is
// shown.
package binding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
)

// Set holds the bound abilities of one run. It never changes, so it is safe for
// concurrent use. If an ability's tools change, [Set.Refreshed] returns a new Set.
type Set struct {
	// Instructions are the definition's instructions, followed by those that the
	// abilities add.
	Instructions string
	// Warnings are the warnings that the abilities gave when they were bound, and those about the policy.
	Warnings []string
	*toolset

	identity   harness.Identity
	latest     *latestTools
	sources    []harness.Source
	middleware []harness.Middleware
	closers    []func() error
}

// Bind checks that the requirements of every ability are granted, and then binds
// the abilities in order. If one fails, it closes those that are already bound.
func Bind(ctx context.Context, def harness.Definition, env *harness.Env, grants harness.Grants) (_ *Set, err error) {
	ids := make([]string, len(def.Abilities))
	for i, ability := range def.Abilities {
		description, err := ability.Describe()
		if err != nil {
			return nil, err
		}
		for _, requirement := range description.Requirements {
			if !grants.AllowsRequirement(requirement) {
				return nil, fmt.Errorf("ability %q requires %q, which is not granted", description.ID, requirement)
			}
		}
		ids[i] = description.ID
	}

	s := &Set{Instructions: def.Instructions, identity: env.Identity, latest: &latestTools{grants: grants}}
	complete := false
	defer func() {
		if !complete {
			_ = s.Close() // The caller needs the error from binding, not this one.
		}
	}()
	taken := names{}
	for i, ability := range def.Abilities {
		binding, err := ability.Bind(ctx, env)
		if err == nil {
			err = s.add(ids[i], binding, taken)
		}
		if err != nil {
			return nil, fmt.Errorf("ability %q: %w", ids[i], err)
		}
	}
	if s.middleware, err = order(s.middleware); err != nil {
		return nil, err
	}
	s.Warnings = append(s.Warnings, misspeltTools(def.Policies, taken.of("tool"))...)
	s.toolset = newToolset(s.latest.groups, grants)
	s.latest.toolset = s.toolset
	complete = true
	return s, nil
}

func (s *Set) add(id string, b harness.Binding, taken names) error {
	if b.Close != nil {
		s.closers = append(s.closers, b.Close)
	}
	tools, err := compileAll(b.Tools, taken)
	errs := []error{err}
	for _, source := range b.Sources {
		errs = append(errs, taken.claim("source", source.ID))
	}
	for _, middleware := range b.Middleware {
		errs = append(errs, taken.claim("middleware", middleware.ID))
	}
	for _, fragment := range b.Fragments {
		errs = append(errs, taken.claim("fragment", fragment.ID))
		s.Instructions = strings.TrimSpace(s.Instructions + "\n\n" + fragment.Text)
	}
	s.latest.groups = append(s.latest.groups, toolGroup{ability: id, tools: tools, refresh: b.Refresh})
	s.sources = append(s.sources, b.Sources...)
	s.middleware = append(s.middleware, b.Middleware...)
	s.Warnings = append(s.Warnings, b.Warnings...)
	return errors.Join(errs...)
}

// names is the set of names in use, keyed by kind and name.
type names map[[2]string]bool

func (n names) claim(kind, name string) error {
	if n[[2]string{kind, name}] {
		return fmt.Errorf("there is already a %s named %q", kind, name)
	}
	n[[2]string{kind, name}] = true
	return nil
}

// of returns the names of one kind, in sorted order.
func (n names) of(kind string) (sorted []string) {
	for name := range n {
		if name[0] == kind {
			sorted = append(sorted, name[1])
		}
	}
	slices.Sort(sorted)
	return sorted
}

// Close closes every binding, in the reverse of the order in which they were bound.
func (s *Set) Close() error {
	var errs []error
	for _, closeBinding := range slices.Backward(s.closers) {
		errs = append(errs, recoverPanic(closeBinding))
	}
	return errors.Join(errs...)
}

// recoverPanic calls an ability's code, and turns a panic in it into an error.
func recoverPanic(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return f()
}
