// Package binding binds a definition's abilities for one run and combines what
// they supply. It enforces the rules that span abilities: unique names, the order
// of middleware, the limits on context sources, and which tools a model is shown.
package binding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
)

// Set holds the bound abilities of one run. It never changes, so it is safe
// for concurrent use. [Set.Refreshed] returns one with the latest tools.
type Set struct {
	// Instructions are the definition's instructions, followed by every fragment.
	Instructions string
	// Warnings are the warnings that the abilities gave when they were bound.
	Warnings []string
	*toolset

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

	a := &Set{Instructions: def.Instructions, latest: &latestTools{grants: grants}}
	complete := false
	defer func() {
		if !complete {
			_ = a.Close() // The caller needs the error from binding, not this one.
		}
	}()
	taken := names{}
	for i, ability := range def.Abilities {
		binding, err := ability.Bind(ctx, env)
		if err == nil {
			err = a.add(ids[i], binding, taken)
		}
		if err != nil {
			return nil, fmt.Errorf("ability %q: %w", ids[i], err)
		}
	}
	if a.middleware, err = order(a.middleware); err != nil {
		return nil, err
	}
	a.toolset = newToolset(a.latest.groups, grants)
	a.latest.toolset = a.toolset
	complete = true
	return a, nil
}

func (a *Set) add(id string, b harness.Binding, taken names) error {
	if b.Close != nil {
		a.closers = append(a.closers, b.Close)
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
		a.Instructions = strings.TrimSpace(a.Instructions + "\n\n" + fragment.Text)
	}
	a.latest.groups = append(a.latest.groups, toolGroup{ability: id, tools: tools, refresh: b.Refresh})
	a.sources = append(a.sources, b.Sources...)
	a.middleware = append(a.middleware, b.Middleware...)
	a.Warnings = append(a.Warnings, b.Warnings...)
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

// Close closes every binding, in the reverse of the order in which they were bound.
func (a *Set) Close() error {
	var errs []error
	for _, closeBinding := range slices.Backward(a.closers) {
		errs = append(errs, guard(closeBinding))
	}
	return errors.Join(errs...)
}

// guard calls the host's code, and turns a panic in it into an error.
func guard(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return f()
}
