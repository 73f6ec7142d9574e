// Package nodecheck checks a graph's nodes against what the worker that runs them has. The
// worker uses it before a graph starts, and the command line uses it to report the same faults
// with their line numbers.
package nodecheck

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/graphs/template"
	"github.com/belay/belay/internal/text/suggest"
)

// Available is what the nodes of one run can name.
type Available struct {
	// Harness is the ID of the run's harness, which supplies the tools.
	Harness string
	// Tools lists the names to suggest in place of an unknown tool.
	Tools []string
	// Schema looks up a tool. It returns nil and true for a tool whose arguments cannot be checked.
	Schema func(tool string) (json.RawMessage, bool)

	Functions, Builders, Harnesses []string
}

// MissingError says that a node names something that is not available.
type MissingError struct {
	// IsTool is false for a function, a builder or a harness.
	IsTool  bool
	message string
}

func (e *MissingError) Error() string { return e.message }

// CheckNode refuses a node that names something that is not available, or whose arguments do not
// fit its tool. Pass it to [graph.Graph.Check].
func (a Available) CheckNode(n graph.Node) error {
	switch {
	case n.Tool != "":
		schema, err := a.schema(n.Tool)
		if err != nil || schema == nil {
			return err
		}
		return template.Arguments{Tool: n.Tool, JSON: n.Args}.Fit(schema)
	case n.Function != "":
		return has("function", a.Functions, n.Function)
	case n.Repeat != nil && n.Repeat.Build != "":
		return has("builder", a.Builders, n.Repeat.Build)
	case n.Agent != nil && n.Agent.Harness != "" && n.Agent.HarnessFile == nil:
		return has("harness", a.Harnesses, n.Agent.Harness)
	case n.Plan != nil:
		for _, entry := range n.Plan.Catalog {
			err := a.CheckNode(graph.Node{Agent: entry.Agent})
			if entry.Tool != "" {
				_, err = a.schema(entry.Tool)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (a Available) schema(tool string) (json.RawMessage, error) {
	schema, ok := a.Schema(tool)
	if !ok {
		return nil, &MissingError{IsTool: true, message: fmt.Sprintf("harness %q has no tool %.80q: %s", a.Harness, tool, suggest.For(tool, a.Tools))}
	}
	return schema, nil
}

func has(kind string, known []string, name string) error {
	switch {
	case slices.Contains(known, name):
		return nil
	case len(known) == 0:
		return &MissingError{message: fmt.Sprintf("the worker has no %s %.80q: a Go program registers these in belay.WorkerOptions", kind, name)}
	}
	return &MissingError{message: fmt.Sprintf("the worker has no %s %.80q: %s", kind, name, suggest.For(name, known))}
}
