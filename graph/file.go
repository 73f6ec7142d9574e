package graph

import (
	"slices"

	"github.com/belay/belay/internal/yamlfile"
)

// Load reads a graph file, in YAML or JSON, and checks it. An error names the
// file, the line and the field.
func Load(path string) (Graph, error) { return decode(yamlfile.ParseFile(path)) }

// Parse is [Load] of a file in memory, which errors call name.
func Parse(name string, data []byte) (Graph, error) { return decode(yamlfile.Parse(name, data)) }

func decode(root yamlfile.Node, err error) (Graph, error) {
	g := Graph{source: &root}
	if err == nil {
		err = root.Decode(&g)
	}
	if err == nil {
		err = refuseBlanks(root)
	}
	if err != nil {
		return Graph{}, because(ReasonInvalid, err)
	}
	return g, g.Check()
}

var (
	// Read as absent, a blank or zero here would lift what its writer meant to set.
	restrictions = []string{"when", "depends_on", "inputs_from", "approve", "grants", "tools", "model_roles", "requirements"}
	limits       = []string{"max_concurrency", "admission_limit", "max_nodes", "max_expanded_nodes", "max_attempts", "max_revisions", "max_steps"}
	// The keys within these are the user's own.
	userData = []string{"state", "set", "args", "output", "output_schema"}
)

func refuseBlanks(node yamlfile.Node) error {
	within := node.Items()
	for _, key := range node.Keys() {
		var text string
		field := node.At(key)
		switch scalar := field.Decode(&text) == nil; {
		case scalar && text == "" && slices.Contains(restrictions, key):
			return field.Errorf("it has no value: give it one, or remove the key")
		case scalar && text == "0" && slices.Contains(limits, key):
			return field.Errorf("it must be at least 1: for the default, remove the key")
		case !slices.Contains(userData, key):
			within = append(within, field)
		}
	}
	for _, inner := range within {
		if err := refuseBlanks(inner); err != nil {
			return err
		}
	}
	return nil
}
