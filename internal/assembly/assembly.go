// Package assembly binds a definition's abilities for one run, and enforces the
// rules that hold across them: unique names, the order of middleware and the
// limits on context sources.
package assembly

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// Assembly is the bound abilities of one run.
type Assembly struct {
	// Instructions are the definition's, then each fragment.
	Instructions string
	// Specs describes the granted tools, in the order of their abilities.
	Specs    []model.ToolSpec
	Warnings []string

	tools      map[string]Tool
	sources    []harness.Source
	middleware []harness.Middleware
	closers    []func() error
}

// Tool is a tool with its schema compiled.
type Tool struct {
	harness.Tool
	schema *jsonschema.Resolved
}

// Bind binds the abilities in order, once all their requirements are known to be
// granted. If one fails, those before it are closed.
func Bind(ctx context.Context, def harness.Definition, env *harness.Env, grants harness.Grants) (_ *Assembly, err error) {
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

	a := &Assembly{Instructions: def.Instructions, tools: map[string]Tool{}}
	complete := false
	defer func() {
		if !complete {
			_ = a.Close() // The error that brought us here matters more.
		}
	}()
	taken := names{}
	for i, ability := range def.Abilities {
		binding, err := ability.Bind(ctx, env)
		if err == nil {
			err = a.add(binding, grants, taken)
		}
		if err != nil {
			return nil, fmt.Errorf("ability %q: %w", ids[i], err)
		}
	}
	if a.middleware, err = order(a.middleware); err != nil {
		return nil, err
	}
	complete = true
	return a, nil
}

func (a *Assembly) add(b harness.Binding, grants harness.Grants, taken names) error {
	if b.Close != nil {
		a.closers = append(a.closers, b.Close)
	}
	var errs []error
	for _, tool := range b.Tools {
		errs = append(errs, taken.claim("tool", tool.Name), a.addTool(tool, grants))
	}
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
	a.sources = append(a.sources, b.Sources...)
	a.middleware = append(a.middleware, b.Middleware...)
	a.Warnings = append(a.Warnings, b.Warnings...)
	return errors.Join(errs...)
}

func (a *Assembly) addTool(tool harness.Tool, grants harness.Grants) error {
	if _, err := tool.Describe(); err != nil {
		return err
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(tool.Schema, &schema); err != nil {
		return fmt.Errorf("the schema of tool %q: %w", tool.Name, err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return fmt.Errorf("the schema of tool %q: %w", tool.Name, err)
	}
	a.tools[tool.Name] = Tool{Tool: tool, schema: resolved}
	if grants.AllowsTool(tool.Name) {
		a.Specs = append(a.Specs, model.ToolSpec{Name: tool.Name, Description: tool.Description, Schema: tool.Schema})
	}
	return nil
}

type names map[[2]string]bool

func (n names) claim(kind, name string) error {
	if n[[2]string{kind, name}] {
		return fmt.Errorf("there is already a %s named %q", kind, name)
	}
	n[[2]string{kind, name}] = true
	return nil
}

// Tool returns a bound tool, granted or not.
func (a *Assembly) Tool(name string) (Tool, bool) {
	tool, ok := a.tools[name]
	return tool, ok
}

// ToolNames returns the names of the granted tools.
func (a *Assembly) ToolNames() []string {
	names := make([]string, len(a.Specs))
	for i, spec := range a.Specs {
		names[i] = spec.Name
	}
	return names
}

// Offered returns the tools to describe in the request that follows the given
// messages, which are the conversation since the last compaction.
func (a *Assembly) Offered([]model.Message) []model.ToolSpec { return a.Specs }

// Close closes every binding, last first.
func (a *Assembly) Close() error {
	var errs []error
	for _, closeBinding := range slices.Backward(a.closers) {
		errs = append(errs, guard(closeBinding))
	}
	return errors.Join(errs...)
}

// guard turns a panic in host code into an error.
func guard(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return f()
}
