package graph

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/belay/belay/harness"
)

var colours = []struct {
	status harness.NodeStatus
	style  string
}{
	{harness.NodeRunning, "fill:#cfe2ff,stroke:#0a58ca"},
	{harness.NodeCompleted, "fill:#d1e7dd,stroke:#146c43"},
	{harness.NodeSkipped, "fill:#f8f9fa,stroke:#6c757d,stroke-dasharray:4"},
	{harness.NodeFailed, "fill:#f8d7da,stroke:#b02a37"},
	{harness.NodeBlocked, "fill:#fff3cd,stroke:#997404"},
	{harness.NodeCancelled, "fill:#e2e3e5,stroke:#41464b"},
}

// Mermaid returns the graph as a Mermaid flowchart. The graph must have passed
// [Graph.Check]. Solid arrows show InputsFrom, and dotted arrows show DependsOn.
//
// Nodes are coloured according to statuses, which may be nil. Its key for a nested
// node is that node's path, as in "outer/inner".
func (g Graph) Mermaid(statuses map[string]harness.NodeStatus) string {
	d := drawing{statuses: statuses, classes: map[harness.NodeStatus][]string{}}
	d.WriteString("flowchart TD\n")
	d.graph(g, "", "  ")
	for _, colour := range colours {
		if names := d.classes[colour.status]; names != nil {
			fmt.Fprintf(&d, "  classDef %[1]s %s,color:#000\n  class %s %[1]s\n", colour.status, colour.style, strings.Join(names, ","))
		}
	}
	return d.String()
}

type drawing struct {
	strings.Builder
	statuses map[string]harness.NodeStatus
	classes  map[harness.NodeStatus][]string
	count    int
}

func (d *drawing) graph(g Graph, path, indent string) {
	// Nodes get generated names, because an ID such as "end" is a Mermaid keyword.
	names := map[string]string{}
	for _, n := range g.Nodes {
		d.count++
		name, status := fmt.Sprint("n", d.count), d.statuses[path+n.ID]
		names[n.ID], d.classes[status] = name, append(d.classes[status], name)
		if body, _ := n.Body(); len(body.Nodes) > 0 {
			fmt.Fprintf(d, "%ssubgraph %s [\"%s\"]\n", indent, name, strings.Join(label(n, status), " · "))
			d.graph(body, path+n.ID+"/", indent+"  ")
			fmt.Fprintf(d, "%send\n", indent)
		} else {
			fmt.Fprintf(d, "%s%s[\"%s\"]\n", indent, name, strings.Join(label(n, status), "<br>"))
		}
	}
	for _, n := range g.Nodes {
		for _, id := range n.InputsFrom {
			fmt.Fprintf(d, "%s%s --> %s\n", indent, names[id], names[n.ID])
		}
		for _, id := range n.DependsOn {
			fmt.Fprintf(d, "%s%s -.-> %s\n", indent, names[id], names[n.ID])
		}
	}
}

// markup matches the characters that must be escaped in a Mermaid label.
var markup = regexp.MustCompile(`[^\pL\pN .,:_=!()+/'-]`)

func label(n Node, status harness.NodeStatus) []string {
	lines := []string{n.ID, strings.TrimSpace(n.Kind() + " " + n.Tool + n.Function)}
	if n.Repeat != nil {
		lines[1] = fmt.Sprintf("while %s, at most %d times", n.Repeat.While, n.Repeat.MaxIterations)
	}
	if n.ForEach != nil {
		lines[1] = fmt.Sprintf("for each %s in %s", n.ForEach.Key(), n.ForEach.Items)
	}
	if n.Sleep != 0 {
		lines[1] += " " + n.Sleep.String()
	}
	if n.Join != All {
		lines = append(lines, "join "+n.Join.String())
	}
	if n.When != "" {
		lines = append(lines, "when "+n.When)
	}
	if status != "" {
		lines = append(lines, string(status))
	}
	for i, line := range lines {
		lines[i] = markup.ReplaceAllStringFunc(strings.Join(strings.Fields(line), " "), func(char string) string {
			return fmt.Sprintf("#%d;", []rune(char)[0])
		})
	}
	return lines
}
