package binding

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// Tool is a tool whose schema has been compiled.
type Tool struct {
	harness.Tool
	// IsSearch marks the search tool. It reveals only tools that are granted, so
	// it needs no grant or approval of its own.
	IsSearch bool

	schema *jsonschema.Resolved
}

func (t Tool) spec() model.ToolSpec {
	return model.ToolSpec{Name: t.Name, Description: t.Description, Schema: t.Schema}
}

func compile(tool harness.Tool) (Tool, error) {
	if _, err := tool.Describe(); err != nil {
		return Tool{}, err
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(tool.Schema, &schema); err != nil {
		return Tool{}, fmt.Errorf("the schema of tool %q: %w", tool.Name, err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return Tool{}, fmt.Errorf("the schema of tool %q: %w", tool.Name, err)
	}
	return Tool{Tool: tool, schema: resolved}, nil
}

// compileAll returns the tools that are valid and whose names are free, and an
// error that describes the others.
func compileAll(tools []harness.Tool, taken names) (usable []Tool, _ error) {
	var errs []error
	for _, tool := range tools {
		compiled, err := compile(tool)
		if err == nil {
			err = taken.claim("tool", tool.Name)
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		usable = append(usable, compiled)
	}
	return usable, errors.Join(errs...)
}

// toolGroup holds the tools of one ability.
type toolGroup struct {
	ability string
	tools   []Tool
	refresh func(context.Context) (*harness.Binding, error)
}

// toolset holds the tools of a run at one moment. It never changes.
type toolset struct {
	// Specs describes every tool that the run may call: the granted tools in the
	// order of their abilities, and then the search tool if there is one.
	Specs []model.ToolSpec

	tools map[string]Tool
	// shown and shownGuides are the tools and toolkit guides that every request to the
	// model includes.
	shown       []model.ToolSpec
	shownGuides []harness.Entry
	// search holds the other granted tools. It is nil if none is hidden.
	search *toolSearch
}

func newToolset(groups []toolGroup, grants harness.Grants) *toolset {
	s := &toolset{tools: map[string]Tool{}}
	var granted []Tool
	for _, group := range groups {
		for _, tool := range group.tools {
			s.tools[tool.Name] = tool
			if grants.AllowsTool(tool.Name) {
				granted = append(granted, tool)
				s.Specs = append(s.Specs, tool.spec())
			}
		}
	}

	hide := tooManyToShow(granted)
	var hidden []Tool
	for _, tool := range granted {
		if hide && tool.mayHide() {
			hidden = append(hidden, tool)
		} else {
			s.shown, s.shownGuides = append(s.shown, tool.spec()), withGuide(s.shownGuides, tool)
		}
	}
	if hide {
		s.addSearch(hidden)
	}
	return s
}

// withGuide adds the guide of a tool's toolkit to a list, unless it is there already.
func withGuide(guides []harness.Entry, tool Tool) []harness.Entry {
	if tool.Toolkit == nil || tool.Toolkit.Guide == "" {
		return guides
	}
	guide := harness.Entry{Origin: tool.Toolkit.Name + ", on how to use its tools", Text: tool.Toolkit.Guide}
	if slices.Contains(guides, guide) {
		return guides
	}
	return append(guides, guide)
}

// Tool returns a tool by its name, whether or not it is granted.
func (s *toolset) Tool(name string) (Tool, bool) {
	tool, ok := s.tools[name]
	return tool, ok
}

// ToolNames returns the names of the tools that the run may call.
func (s *toolset) ToolNames() []string { return namesOf(s.Specs) }

// ShownNames is like ToolNames, but leaves out the tools that only a search finds.
func (s *toolset) ShownNames() []string { return namesOf(s.shown) }

func namesOf(specs []model.ToolSpec) []string {
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	return names
}

// latestTools holds the current tools of a run, which an ability such as an MCP server
// may change while it is bound. A Set and its refreshed copies share it.
type latestTools struct {
	grants harness.Grants

	mu      sync.Mutex
	groups  []toolGroup
	toolset *toolset
}

// Refreshed asks the abilities whether their tools have changed, and returns a
// Set with the latest tools. The new Set shares its bindings with s, so close only
// one of the two.
//
// A problem never stops the run, and is returned as a warning. An ability that
// cannot answer keeps its tools, and a new tool is left out if it is invalid or
// another ability has its name.
func (s *Set) Refreshed(ctx context.Context) (_ *Set, warnings []string) {
	latest := s.latest
	latest.mu.Lock()
	defer latest.mu.Unlock()
	for i, group := range latest.groups {
		if group.refresh == nil {
			continue
		}
		var binding *harness.Binding
		err := recoverPanic(func() (err error) {
			binding, err = group.refresh(ctx)
			return err
		})
		if err == nil && binding != nil {
			warnings = append(warnings, binding.Warnings...)
			err = latest.replace(i, *binding)
		}
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("refresh the tools of ability %q: %v", group.ability, err))
		}
	}
	refreshed := *s
	refreshed.toolset = latest.toolset
	return &refreshed, warnings
}

func (l *latestTools) replace(i int, binding harness.Binding) (err error) {
	taken := names{}
	for _, other := range slices.Concat(l.groups[:i], l.groups[i+1:]) {
		for _, tool := range other.tools {
			_ = taken.claim("tool", tool.Name) // These names are known to be distinct.
		}
	}
	l.groups[i].tools, err = compileAll(binding.Tools, taken)
	l.toolset = newToolset(l.groups, l.grants)
	return err
}
