// Package graph defines, checks and draws execution graphs, which run tools,
// agents and Go functions in a fixed order.
//
// Start at [Graph] and [Node]. Build a graph with [New] or read one with [Load],
// and give it to a belay.Client to run it. With a [Planner] a model writes the
// graph, and with a [Team] a model divides a task among several agents.
//
// Nodes pass data through a [State]. Expressions are written in CEL, and read the
// variable "state". A template is a string with expressions inside ${…}; write $${
// for a literal ${.
package graph

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/belay/belay/internal/config/yamlfile"
)

const (
	defaultConcurrency = 5
	// maxConcurrency stays well below Temporal's limit of 2,000 pending activities or
	// child workflows in one workflow.
	maxConcurrency = 500

	defaultAdmission = 16
	defaultNodes     = 100
	maxNodes         = 10_000
	defaultExpanded  = 20_000
	maxExpanded      = 1_000_000
	maxDepth         = 64
	// maxPathBytes limits a node's path, because the path becomes part of a workflow
	// ID, and Temporal's SQL stores limit those to 255 bytes.
	maxPathBytes = 200
)

// Graph is a set of nodes and the order among them. Only Nodes is required.
type Graph struct {
	Name string `json:"name,omitempty"`
	// State is the initial state. In a nested graph it only supplies defaults: a key
	// that the enclosing node sees takes precedence.
	State State  `json:"state,omitempty"`
	Nodes []Node `json:"nodes,omitempty"`

	// MaxConcurrency is how many of this graph's nodes may run at once. The default is
	// 5. In practice it is capped at the admission limit plus 32.
	MaxConcurrency int `json:"max_concurrency,omitempty"`
	// Merge defaults to [Strict], and OnFailure to [Continue].
	Merge     Merge     `json:"merge,omitempty"`
	OnFailure OnFailure `json:"on_failure,omitempty"`

	// Only the outermost graph may set the remaining fields.

	// Answer is a template that is filled in from the final state to give the text of
	// the run's result.
	Answer string `json:"answer,omitempty"`
	// AdmissionLimit is how many model and tool calls may be in progress at once in
	// the whole run. The default is 16, or the MaxConcurrency of the graph or of a [ForEach] if
	// that is more.
	AdmissionLimit int `json:"admission_limit,omitempty"`
	// MaxNodes limits the number of nodes as written, including nested ones. The
	// default is 100, and the maximum is 10,000.
	MaxNodes int `json:"max_nodes,omitempty"`
	// MaxExpandedNodes limits the number of nodes over the run's whole life, counting
	// every pass of a repeat, every item of a for_each and every step of a plan. The default is 20,000.
	MaxExpandedNodes int `json:"max_expanded_nodes,omitempty"`

	// source is the file that the graph was read from, if any. Check uses it to add
	// line numbers to errors.
	source *yamlfile.Node
}

// WithDefaults returns a copy of g in which each unset limit has the default of an
// outermost graph. It does not change nested graphs.
func (g Graph) WithDefaults() Graph {
	g.MaxConcurrency = cmp.Or(g.MaxConcurrency, defaultConcurrency)
	widest := max(defaultAdmission, g.MaxConcurrency)
	g.Any(func(n Node) bool {
		if n.ForEach != nil {
			widest = max(widest, n.ForEach.MaxConcurrency)
		}
		return false
	})
	g.AdmissionLimit = cmp.Or(g.AdmissionLimit, widest)
	g.MaxNodes = cmp.Or(g.MaxNodes, defaultNodes)
	g.MaxExpandedNodes = cmp.Or(g.MaxExpandedNodes, defaultExpanded)
	return g
}

// Any reports whether any node of the graph, or of a graph that is nested in it, matches.
func (g Graph) Any(matches func(Node) bool) bool {
	return slices.ContainsFunc(g.Nodes, func(n Node) bool {
		body, _ := n.Body()
		return matches(n) || body.Any(matches)
	})
}

// Merge says what happens when two nodes write the same key, and neither is an
// ancestor of the other.
type Merge string

// The ways to merge.
const (
	Strict           Merge = "strict"            // it is an error, even with equal values
	DeclarationOrder Merge = "declaration_order" // the later node wins
)

// OnFailure says what happens to the other nodes once a graph is certain to fail.
type OnFailure string

// The failure policies.
const (
	Continue OnFailure = "continue" // independent nodes still run
	Stop     OnFailure = "stop"     // running nodes are cancelled, and no more start
)

// Node is one piece of work. It has exactly one of Set, Function, Tool, Agent, Plan,
// Approval, Sleep, Graph, Parallel, Sequence, Repeat and ForEach, except that Set may
// accompany Tool, Agent, Plan or Approval.
type Node struct {
	// ID is a letter followed by up to 63 letters, digits, dashes and underscores.
	ID string `json:"id"`
	// DependsOn lists nodes that must complete or be skipped before this one starts.
	// This node does not see what they wrote.
	DependsOn []string `json:"depends_on,omitempty"`
	// InputsFrom lists nodes that must complete before this one starts. This node sees
	// what they wrote, and what they saw.
	InputsFrom []string `json:"inputs_from,omitempty"`
	Join       Join     `json:"join,omitempty"`
	// When is a condition. If it is false, the node is skipped.
	When string `json:"when,omitempty"`

	// Timeout limits each try at the node. For a tool or a function it counts only the
	// time for which the call runs, and for any other node all the time since the try began.
	Timeout Duration `json:"timeout,omitempty"`
	Retry   *Retry   `json:"retry,omitempty"`
	// AllowFailure lets the node complete even if its work failed, as a test command may.
	// Its [Result] then says so. A denied call, and a mistake in the node's expressions,
	// still fail the node.
	AllowFailure bool `json:"allow_failure,omitempty"`

	// Set maps keys of the state to the expressions that give their new values. On a
	// tool, agent or plan node, the expressions can also read the variable "result",
	// which is a [Result], or on an approval node a [Decision]. If such a node has no Set,
	// its whole result is stored under its ID.
	Set map[string]string `json:"set,omitempty"`
	// Function names a [Function] that is registered with the worker.
	Function string `json:"function,omitempty"`

	// Tool names a tool of the run's harness. Each string in Args is a template. A
	// string that consists of a single ${…} keeps the type of the expression's value.
	Tool string          `json:"tool,omitempty"`
	Args json.RawMessage `json:"args,omitempty"`

	Agent *Agent   `json:"agent,omitempty"`
	Plan  *Planner `json:"plan,omitempty"`

	Approval *Approval `json:"approval,omitempty"`
	// Sleep makes the node wait on a durable timer.
	Sleep Duration `json:"sleep,omitempty"`

	Graph *Graph `json:"graph,omitempty"`
	// Parallel holds nodes that run at the same time, each on the state that this node
	// sees. Merge and MaxConcurrency apply to them, and default to [DeclarationOrder]
	// and 5.
	Parallel       []Node `json:"parallel,omitempty"`
	Merge          Merge  `json:"merge,omitempty"`
	MaxConcurrency int    `json:"max_concurrency,omitempty"`
	// Sequence holds nodes that run one after another. Each sees what the earlier ones
	// wrote.
	Sequence []Node   `json:"sequence,omitempty"`
	Repeat   *Repeat  `json:"repeat,omitempty"`
	ForEach  *ForEach `json:"for_each,omitempty"`

	err error // why [Tool] could not encode the arguments; Check reports it
}

// Kind returns the key that gives the node its kind in a graph file, such as "set"
// or "tool".
func (n Node) Kind() string {
	if kinds := n.kinds(); len(kinds) > 0 {
		return kinds[0]
	}
	return ""
}

func (n Node) kinds() (kinds []string) {
	for _, kind := range []struct {
		name string
		is   bool
	}{
		{"tool", n.Tool != ""}, {"agent", n.Agent != nil}, {"plan", n.Plan != nil}, {"function", n.Function != ""},
		{"graph", n.Graph != nil}, {"parallel", n.Parallel != nil}, {"sequence", n.Sequence != nil}, {"repeat", n.Repeat != nil},
		{"for_each", n.ForEach != nil}, {"approval", n.Approval != nil}, {"sleep", n.Sleep != 0},
		{"set", n.Set != nil && !n.hasResult()},
	} {
		if kind.is {
			kinds = append(kinds, kind.name)
		}
	}
	return kinds
}

func (n Node) hasResult() bool {
	return n.Tool != "" || n.Agent != nil || n.Plan != nil || n.Approval != nil
}

// Body returns the graph that is nested in the node, if there is one. The body of
// a plan node has no nodes, because the planner adds them at run time.
func (n Node) Body() (body Graph, ok bool) {
	switch {
	case n.Graph != nil:
		return *n.Graph, true
	case n.Repeat != nil:
		return Graph(n.Repeat.Pass), true
	case n.ForEach != nil:
		return Graph{Nodes: n.ForEach.Nodes}, true
	case n.Plan != nil:
		return Graph{MaxConcurrency: n.Plan.MaxConcurrency}, true
	case n.Parallel != nil:
		return Graph{Nodes: n.Parallel, Merge: cmp.Or(n.Merge, DeclarationOrder), MaxConcurrency: n.MaxConcurrency}, true
	case n.Sequence != nil:
		for i, step := range n.Sequence {
			if i > 0 {
				step.InputsFrom = []string{n.Sequence[i-1].ID}
			}
			body.Nodes = append(body.Nodes, step)
		}
		return body, true
	}
	return body, false
}
