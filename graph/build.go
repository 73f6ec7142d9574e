package graph

import (
	"encoding/json"
	"slices"
)

// New returns a graph of the nodes.
func New(name string, nodes ...Node) Graph { return Graph{Name: name, Nodes: nodes} }

// Set returns a node that sets one key of the state to an expression's value.
func Set(id, key, expression string) Node {
	return Node{ID: id, Set: map[string]string{key: expression}}
}

// Call returns a node that calls one of the worker's functions.
func Call(id, function string) Node { return Node{ID: id, Function: function} }

// Tool returns a node that calls a tool, with args as encoding/json encodes them.
func Tool(id, tool string, args any) Node {
	n := Node{ID: id, Tool: tool}
	if args != nil {
		n.Args, n.err = json.Marshal(args)
	}
	return n
}

// Ask returns a node that gives a prompt to an agent of the run's own harness.
func Ask(id, prompt string) Node { return Node{ID: id, Agent: &Agent{Prompt: prompt}} }

// Nested returns a node that runs a graph.
func Nested(id string, nodes ...Node) Node { return Node{ID: id, Graph: &Graph{Nodes: nodes}} }

// Parallel returns a node that runs others side by side.
func Parallel(id string, nodes ...Node) Node { return Node{ID: id, Parallel: nodes} }

// Sequence returns a node that runs others in order.
func Sequence(id string, nodes ...Node) Node { return Node{ID: id, Sequence: nodes} }

// While returns a node that runs a graph for as long as a condition holds.
func While(id, condition string, maxIterations int, nodes ...Node) Node {
	return Node{ID: id, Repeat: &Repeat{While: condition, MaxIterations: maxIterations, Pass: Pass{Nodes: nodes}}}
}

// After returns n with more of [Node.DependsOn].
func (n Node) After(ids ...string) Node {
	n.DependsOn = slices.Concat(n.DependsOn, ids)
	return n
}

// From returns n with more of [Node.InputsFrom].
func (n Node) From(ids ...string) Node {
	n.InputsFrom = slices.Concat(n.InputsFrom, ids)
	return n
}

// Joining returns n with [Node.Join] set.
func (n Node) Joining(join Join) Node {
	n.Join = join
	return n
}

// If returns n with [Node.When] set.
func (n Node) If(condition string) Node {
	n.When = condition
	return n
}
