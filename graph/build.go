package graph

import (
	"encoding/json"
	"slices"
)

// New returns a graph with the given name and nodes.
func New(name string, nodes ...Node) Graph { return Graph{Name: name, Nodes: nodes} }

// Set returns a node that sets one key of the state to an expression's value.
func Set(id, key, expression string) Node {
	return Node{ID: id, Set: map[string]string{key: expression}}
}

// Call returns a node that calls one of the worker's functions.
func Call(id, function string) Node { return Node{ID: id, Function: function} }

// Tool returns a node that calls a tool. It encodes args with encoding/json; if
// that fails, [Graph.Check] reports the error.
func Tool(id, tool string, args any) Node {
	n := Node{ID: id, Tool: tool}
	if args != nil {
		n.Args, n.err = json.Marshal(args)
	}
	return n
}

// Ask returns a node that gives a prompt to an agent of the run's own harness.
func Ask(id, prompt string) Node { return Node{ID: id, Agent: &Agent{Prompt: prompt}} }

// Nested returns a node that runs the given nodes as a nested graph.
func Nested(id string, nodes ...Node) Node { return Node{ID: id, Graph: &Graph{Nodes: nodes}} }

// Parallel returns a node that runs the given nodes at the same time.
func Parallel(id string, nodes ...Node) Node { return Node{ID: id, Parallel: nodes} }

// Sequence returns a node that runs the given nodes one after another.
func Sequence(id string, nodes ...Node) Node { return Node{ID: id, Sequence: nodes} }

// While returns a node that runs the given nodes again and again while the
// condition is true. See [Repeat].
func While(id, condition string, maxIterations int, nodes ...Node) Node {
	return Node{ID: id, Repeat: &Repeat{While: condition, MaxIterations: maxIterations, Pass: Pass{Nodes: nodes}}}
}

// After returns a copy of n with ids added to [Node.DependsOn].
func (n Node) After(ids ...string) Node {
	n.DependsOn = slices.Concat(n.DependsOn, ids)
	return n
}

// From returns a copy of n with ids added to [Node.InputsFrom].
func (n Node) From(ids ...string) Node {
	n.InputsFrom = slices.Concat(n.InputsFrom, ids)
	return n
}

// Joining returns a copy of n with [Node.Join] set.
func (n Node) Joining(join Join) Node {
	n.Join = join
	return n
}

// If returns a copy of n with [Node.When] set.
func (n Node) If(condition string) Node {
	n.When = condition
	return n
}
