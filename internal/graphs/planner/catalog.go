package planner

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/plainjson"
)

// Tools looks up one of the run's tools by name.
type Tools func(name string) (harness.Tool, bool)

const agentArguments = `{"type":"object","required":["prompt"],"additionalProperties":false,"properties":{` +
	`"prompt":{"type":"string","description":"The whole job."},` +
	`"inputs":{"type":"array","description":"Values or references to show the agent."}}}`

// entryInfo is a catalog entry in the form that is shown to the planner model.
// Args and Output are JSON Schemas.
type entryInfo struct {
	Use         string          `json:"use"`
	Description string          `json:"description,omitempty"`
	Args        json.RawMessage `json:"args"`
	Output      json.RawMessage `json:"output,omitempty"`
}

func describeEntry(e graph.Entry, tools Tools) entryInfo {
	if e.Agent != nil {
		return entryInfo{e.Use(), e.Description, json.RawMessage(agentArguments), e.Agent.OutputSchema}
	}
	tool, _ := tools(e.Tool)
	return entryInfo{e.Use(), cmp.Or(e.Description, tool.Description), tool.Schema, e.Output}
}

//go:embed planner.md
var plannerInstructions string

// Instructions returns the planner model's system prompt.
func Instructions(p graph.Planner, tools Tools) string {
	form := "Answer with one JSON object, which holds the whole plan, and nothing else."
	if p.Stream {
		form = "Answer with a series of JSON objects, one to a line, and nothing else. Each is a revision, and its steps start at once. " +
			`The "base" of each is one more than that of the one before.`
	}
	lines := []string{plannerInstructions, form, fmt.Sprintf("A plan has at most %d steps.", p.WithDefaults().MaxSteps), "", "Catalog:"}
	for _, entry := range p.Catalog {
		line, _ := plainjson.Marshal(describeEntry(entry, tools)) // Its schemas have been checked.
		lines = append(lines, string(line))
	}
	return strings.Join(lines, "\n")
}
