package graph

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/yamlfile"
)

const (
	defaultAttempts  = 3
	maxAttempts      = 10
	defaultRevisions = 128
	maxRevisions     = 1000
	maxSteps         = 1000
)

// Planner has a model write a plan, which is a graph that uses only the tools and
// agents of a catalog, and then runs that plan.
type Planner struct {
	// Goal is a template that says what the plan should achieve. When the planner
	// drives a harness (see [Planner.Driver]), the run's task is the goal instead.
	Goal string `json:"goal,omitempty"`
	// Catalog lists the only tools and agents that a plan may use.
	Catalog []Entry `json:"catalog"`
	// Role is the model role that writes the plan. The default is the main role.
	Role string `json:"role,omitempty"`

	// Approve makes a person approve the whole plan before any of it runs.
	Approve bool `json:"approve,omitempty"`
	// Stream has the planner write a series of revisions, each of which takes effect
	// as it arrives. It cannot be combined with Approve.
	Stream bool `json:"stream,omitempty"`

	// MaxAttempts is how many times the model may be asked for a valid plan. The
	// default is 3.
	MaxAttempts int `json:"max_attempts,omitempty"`
	// MaxRevisions limits the revisions, counting the first plan as one. The default
	// is 128.
	MaxRevisions int `json:"max_revisions,omitempty"`
	// MaxSteps defaults to 100, and MaxConcurrency to 5.
	MaxSteps       int `json:"max_steps,omitempty"`
	MaxConcurrency int `json:"max_concurrency,omitempty"`
}

// Entry is a tool or an agent in a planner's catalog. Exactly one of Tool and
// Agent is set.
type Entry struct {
	// Name defaults to Tool, and Version to 1. A [Step] refers to the entry as
	// NAME@VERSION.
	Name    string `json:"name,omitempty"`
	Version int    `json:"version,omitempty"`
	// Description tells the planner what the entry is for. For a tool, it defaults to
	// the tool's own description.
	Description string `json:"description,omitempty"`

	Tool string `json:"tool,omitempty"`
	// Output is the JSON Schema of what the tool returns. Without it, steps can
	// refer only to the tool's text.
	Output json.RawMessage `json:"output,omitempty"`
	// Agent must have no Prompt, because each step of the plan supplies one.
	Agent *Agent `json:"agent,omitempty"`
}

// Use returns the NAME@VERSION by which a [Step] names the entry.
func (e Entry) Use() string {
	return fmt.Sprintf("%s@%d", cmp.Or(e.Name, e.Tool), cmp.Or(e.Version, 1))
}

// ParsePlanner reads a planner from YAML or JSON and checks it. Errors use name as
// the file name.
func ParsePlanner(name string, data []byte) (p Planner, err error) {
	root, err := yamlfile.Parse(name, data)
	if err == nil {
		err = decodeStrictly(root, &p)
	}
	if err == nil {
		err = p.check()
	}
	return p, withReason(ReasonInvalid, err)
}

// WithDefaults returns the planner with the defaults of its limits filled in.
func (p Planner) WithDefaults() Planner {
	p.MaxAttempts = cmp.Or(p.MaxAttempts, defaultAttempts)
	p.MaxRevisions = cmp.Or(p.MaxRevisions, defaultRevisions)
	p.MaxSteps = cmp.Or(p.MaxSteps, defaultNodes)
	p.MaxConcurrency = cmp.Or(p.MaxConcurrency, defaultConcurrency)
	return p
}

func (p Planner) check() error {
	switch {
	case len(p.Catalog) == 0:
		return fielderr.At(errors.New("a planner needs at least one tool or agent to plan with"), "catalog")
	case p.Approve && p.Stream:
		return errors.New("a plan that runs while it streams cannot be approved first: choose approve or stream")
	}
	taken := map[string]bool{}
	for i, entry := range p.Catalog {
		if err := entry.check(); err != nil {
			return fielderr.At(err, "catalog", i)
		}
		if taken[entry.Use()] {
			return fielderr.At(fmt.Errorf("there are two entries for %s", entry.Use()), "catalog", i)
		}
		taken[entry.Use()] = true
	}
	return cmp.Or(checkRange(p.MaxAttempts, maxAttempts, "max_attempts"), checkRange(p.MaxRevisions, maxRevisions, "max_revisions"),
		checkRange(p.MaxSteps, maxSteps, "max_steps"), checkRange(p.MaxConcurrency, maxConcurrency, "max_concurrency"))
}

func (e Entry) check() error {
	switch {
	case (e.Tool == "") == (e.Agent == nil):
		return errors.New("an entry has either tool or agent")
	case e.Version < 0:
		return fielderr.At(errors.New("versions start at 1"), "version")
	case e.Agent == nil && e.Output != nil:
		return fielderr.At(harness.OutputSchema{Schema: e.Output}.Validate(), "output")
	case e.Agent == nil:
		return nil
	case e.Name == "" || e.Description == "":
		return errors.New("an agent needs a name and a description, by which the planner chooses it")
	case e.Agent.Prompt != "" || e.Output != nil:
		return errors.New("the plan gives an agent its prompt, and agent.output_schema describes its output")
	}
	return fielderr.At(e.Agent.check(), "agent")
}
