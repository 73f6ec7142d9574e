package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/graphs/dag"
	"github.com/belay/belay/internal/graphs/template"
	"github.com/belay/belay/internal/text/suggest"
)

// Warnings returns an error for each key of the state that an expression reads, although it is not
// in the initial state and no node whose patch the expression sees can have written it. The graph
// must have passed [Graph.Check]. given lists the keys that will be added to the initial state.
//
// These are only warnings, because whoever starts the graph may supply the key.
func (g Graph) Warnings(given ...string) []error {
	w := warner{writers: map[string]string{}}
	g.Any(func(n Node) bool {
		for key := range ownKeys(n) {
			w.writers[key] = n.ID
		}
		return false
	})
	initial := keySet{}
	for _, key := range given {
		initial[key] = true
	}
	final := w.graph(g, initial, nil, "nodes")
	w.reads(final, []any{"answer"}, template.Expressions(g.Answer)...)
	for i, warning := range w.found {
		if path, cause := fielderr.Split(warning); g.source != nil {
			w.found[i] = g.source.At(path...).Errorf("%w", cause)
		}
	}
	return w.found
}

// keySet holds keys of the state. It holds anyKey if Go code may have written others.
type keySet map[string]bool

const anyKey = ""

func (s keySet) with(others ...keySet) keySet {
	union := maps.Clone(s)
	for _, other := range others {
		maps.Copy(union, other)
	}
	return union
}

// ownKeys returns the keys that a node can write, apart from those of its nested nodes.
func ownKeys(n Node) keySet {
	keys := keySet{}
	for key := range n.Set {
		keys[key] = true
	}
	if n.hasResult() && n.Set == nil || !n.hasResult() && n.AllowFailure || n.ForEach != nil {
		keys[n.ID] = true
	}
	if n.Function != "" || n.Repeat != nil && n.Repeat.Build != "" {
		keys[anyKey] = true
	}
	return keys
}

// writtenKeys returns the keys that a node's patch can have.
func writtenKeys(n Node) keySet {
	keys := ownKeys(n)
	if body, _ := n.Body(); n.ForEach == nil {
		for _, inner := range body.Nodes {
			maps.Copy(keys, writtenKeys(inner))
		}
	}
	return keys
}

type warner struct {
	// writers names a node that writes each key, anywhere in the graph.
	writers map[string]string
	found   []error
}

// graph checks the nodes of a graph, whose list is the field at path. It returns the keys of the
// final state.
func (w *warner) graph(g Graph, seen keySet, path []any, list ...any) keySet {
	initial := seen.with()
	for key := range g.State {
		initial[key] = true
	}
	var edges []dag.Node
	for _, n := range g.Nodes {
		edges = append(edges, dag.Node{ID: n.ID, InputsFrom: n.InputsFrom, DependsOn: n.DependsOn})
	}
	shape, err := dag.New(edges)
	if err != nil {
		return initial
	}
	final, passedOn := initial.with(), make([]keySet, len(g.Nodes))
	for _, i := range shape.Order {
		n, visible := g.Nodes[i], initial.with()
		for _, id := range n.InputsFrom {
			maps.Copy(visible, passedOn[shape.Index[id]])
		}
		w.node(n, visible, slices.Concat(path, list, []any{i}))
		written := writtenKeys(n)
		maps.Copy(visible, written)
		maps.Copy(final, written)
		passedOn[i] = visible
	}
	return final
}

func (w *warner) node(n Node, visible keySet, path []any) {
	at := func(fields ...any) []any { return slices.Concat(path, fields) }
	w.reads(visible, at("when"), n.When)
	for _, key := range slices.Sorted(maps.Keys(n.Set)) {
		w.reads(visible, at("set", key), n.Set[key])
	}
	switch body, _ := n.Body(); {
	case n.Tool != "":
		for _, text := range (template.Arguments{Tool: n.Tool, JSON: n.Args}).Texts() {
			w.reads(visible, at("args"), template.Expressions(text)...)
		}
	case n.Agent != nil:
		w.reads(visible, at("agent", "prompt"), template.Expressions(n.Agent.Prompt)...)
	case n.Plan != nil:
		w.reads(visible, at("plan", "goal"), template.Expressions(n.Plan.Goal)...)
	case n.Approval != nil:
		w.reads(visible, at("approval", "show"), template.Expressions(n.Approval.Show)...)
	case n.ForEach != nil:
		w.reads(visible, at("for_each", "items"), n.ForEach.Items)
		w.graph(body, visible.with(keySet{n.ForEach.Key(): true}), at("for_each"), "nodes")
	case n.Repeat != nil:
		// Each pass sees all that the earlier ones wrote.
		final := w.graph(body, visible.with(writtenKeys(n)), at("repeat"), "nodes")
		w.reads(final, at("repeat", "while"), n.Repeat.While)
	case n.Graph != nil:
		w.graph(body, visible, at("graph"), "nodes")
	case n.Parallel != nil, n.Sequence != nil:
		w.graph(body, visible, at(n.Kind()))
	}
}

// reads checks the keys that the expressions of one field read.
func (w *warner) reads(visible keySet, path []any, expressions ...string) {
	warned := keySet{}
	for _, expression := range expressions {
		keys, _ := template.KeysRead(expression)
		for _, key := range keys {
			if visible[key] || visible[anyKey] || warned[key] {
				continue
			}
			warned[key] = true
			if err := w.explain(key, visible, strings.Contains(expression, "has(state."+key+")")); err != nil {
				w.found = append(w.found, fielderr.At(err, path...))
			}
		}
	}
}

// explain returns the warning for a key that is not visible. An expression that tests for the key
// expects that it may be absent, and is warned only of a likely mistake.
func (w *warner) explain(key string, visible keySet, isTested bool) error {
	advice := suggest.For(key, slices.Sorted(maps.Keys(visible)))
	switch writer, isWritten := w.writers[key]; {
	case isWritten:
		return fmt.Errorf("%s writes state.%s, but this node does not see that: only inputs_from passes data", writer, key)
	case strings.HasPrefix(advice, "did you mean"):
		return fmt.Errorf("nothing writes state.%s: %s", key, advice)
	case isTested:
		return nil
	}
	return fmt.Errorf("nothing writes state.%s, so it must come from the input", key)
}
