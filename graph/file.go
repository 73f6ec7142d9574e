package graph

import (
	"slices"

	"github.com/belay/belay/internal/config/yamlfile"
)

// Load reads a graph file in YAML or JSON, and checks the graph. An error names
// the file, the line and the field.
func Load(path string) (Graph, error) { return decodeGraph(yamlfile.ParseFile(path)) }

// Parse is like [Load], but reads the graph from data. Errors use name as the file
// name.
func Parse(name string, data []byte) (Graph, error) { return decodeGraph(yamlfile.Parse(name, data)) }

func decodeGraph(root yamlfile.Node, err error) (Graph, error) {
	g := Graph{source: &root}
	if err == nil {
		err = decodeStrictly(root, &g)
	}
	if err != nil {
		return Graph{}, withReason(ReasonInvalid, err)
	}
	return g, g.Check()
}

var (
	// In Go, an empty or zero value means "not set". In a file, an empty restriction
	// or a zero limit is more likely a mistake, and reading it as "not set" would
	// remove a restriction that the author meant to add.
	restrictions = []string{"when", "depends_on", "inputs_from", "approve", "grants", "tools", "model_roles", "requirements", "approvers", "timeout", "retry"}
	limits       = []string{"max_concurrency", "admission_limit", "max_nodes", "max_expanded_nodes", "max_attempts", "max_revisions", "max_steps"}
	// userData lists the keys whose values are the user's own data, in which any key
	// and value is allowed.
	userData = []string{"state", "set", "args", "output", "output_schema"}
)

// decodeStrictly decodes root into v, and then applies refuseBlanks.
func decodeStrictly(root yamlfile.Node, v any) error {
	if err := root.Decode(v); err != nil {
		return err
	}
	return refuseBlanks(root)
}

// refuseBlanks returns an error for the first empty restriction or zero limit at or
// below node.
func refuseBlanks(node yamlfile.Node) error {
	children := node.Items()
	for _, key := range node.Keys() {
		var (
			text   string
			length Duration
		)
		field := node.At(key)
		switch scalar := field.Decode(&text) == nil; {
		case scalar && text == "" && slices.Contains(restrictions, key):
			return field.Errorf("it has no value: give it one, or remove the key")
		case scalar && text == "0" && slices.Contains(limits, key):
			return field.Errorf("it must be at least 1: for the default, remove the key")
		case (key == "timeout" || key == "sleep") && field.Decode(&length) == nil && length == 0:
			return field.Errorf("it must be longer than zero")
		case !slices.Contains(userData, key):
			children = append(children, field)
		}
	}
	for _, child := range children {
		if err := refuseBlanks(child); err != nil {
			return err
		}
	}
	return nil
}
