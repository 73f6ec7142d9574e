// Package graph defines, checks and draws execution graphs. It does no I/O but
// read a graph file. To run a graph, give it to a belay.Client.
//
// Expressions are CEL over the variable state. In a template they are written
// ${…}, and $${ is a literal ${.
package graph

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/yamlfile"
)

const (
	defaultConcurrency = 5
	// A workflow may have 2,000 activities and children pending.
	maxConcurrency = 500

	defaultAdmission = 16
	defaultNodes     = 100
	maxNodes         = 10_000
	defaultExpanded  = 20_000
	maxExpanded      = 1_000_000
	maxDepth         = 64
	// A node's path ends a workflow ID, which Temporal's SQL stores cut at 255 bytes.
	maxPathBytes = 200
)

// Graph is a set of nodes and the order among them. Only Nodes is required.
type Graph struct {
	Name string `json:"name,omitempty"`
	// State is the entry state. In a nested graph, it supplies the keys that the
	// enclosing node does not see.
	State State  `json:"state,omitempty"`
	Nodes []Node `json:"nodes,omitempty"`

	// MaxConcurrency is how many of these nodes may run at once. The default is 5.
	// It counts for no more than 32 above the admission limit.
	MaxConcurrency int `json:"max_concurrency,omitempty"`
	// Merge defaults to [Strict], and OnFailure to [Continue].
	Merge     Merge     `json:"merge,omitempty"`
	OnFailure OnFailure `json:"on_failure,omitempty"`

	// The remaining fields belong to the outermost graph alone.

	// Answer is a template over the final state, and gives the run's text.
	Answer string `json:"answer,omitempty"`
	// AdmissionLimit is how many model and tool calls may be live in the whole
	// run. The default is 16, or MaxConcurrency if that is more.
	AdmissionLimit int `json:"admission_limit,omitempty"`
	// MaxNodes bounds the nodes as written, nested ones too. The default is 100,
	// and it can be raised to 10,000.
	MaxNodes int `json:"max_nodes,omitempty"`
	// MaxExpandedNodes bounds the nodes of the run's whole life, counting each
	// pass of a repeat and each step of a plan. The default is 20,000.
	MaxExpandedNodes int `json:"max_expanded_nodes,omitempty"`

	// source gives errors their lines.
	source *yamlfile.Node
}

// WithDefaults returns the graph with the defaults of its own limits filled in,
// as the outermost graph has them.
func (g Graph) WithDefaults() Graph {
	g.MaxConcurrency = cmp.Or(g.MaxConcurrency, defaultConcurrency)
	g.AdmissionLimit = cmp.Or(g.AdmissionLimit, max(defaultAdmission, g.MaxConcurrency))
	g.MaxNodes = cmp.Or(g.MaxNodes, defaultNodes)
	g.MaxExpandedNodes = cmp.Or(g.MaxExpandedNodes, defaultExpanded)
	return g
}

// Merge says what happens when two nodes write one key, and neither is an
// ancestor of the other.
type Merge string

// The ways to merge.
const (
	Strict           Merge = "strict"            // it is an error, even with equal values
	DeclarationOrder Merge = "declaration_order" // the later node wins
)

// OnFailure says what becomes of the other nodes once a graph is sure to fail.
type OnFailure string

// The failure policies.
const (
	Continue OnFailure = "continue" // independent nodes still run
	Stop     OnFailure = "stop"     // running nodes are cancelled, and no more start
)

// Node is one piece of work. It has exactly one of Set, Function, Tool, Agent,
// Plan, Graph, Parallel, Sequence and Repeat, except that Set may accompany Tool,
// Agent or Plan.
type Node struct {
	// ID is a letter and up to 63 more letters, digits, dashes and underscores.
	ID string `json:"id"`
	// DependsOn only orders, and is met by a node that completed or was skipped.
	DependsOn []string `json:"depends_on,omitempty"`
	// InputsFrom also carries data, and needs a node that completed.
	InputsFrom []string `json:"inputs_from,omitempty"`
	Join       Join     `json:"join,omitempty"`
	// When is a condition. If it is false, the node is skipped.
	When string `json:"when,omitempty"`

	// Set maps keys of the state to expressions. Beside a tool, an agent or a
	// plan they can also use the variable result, a [Result]; without Set, that is
	// stored under the node's ID.
	Set map[string]string `json:"set,omitempty"`
	// Function names a [Function] that the worker has.
	Function string `json:"function,omitempty"`

	// Tool names a tool of the run's harness. Each string in Args is a template;
	// one that is a single ${…} keeps the type of its value.
	Tool string          `json:"tool,omitempty"`
	Args json.RawMessage `json:"args,omitempty"`
	// AllowFailure completes the node even if its tool ran and failed, as a test
	// command may. A call that was denied still fails it.
	AllowFailure bool `json:"allow_failure,omitempty"`

	Agent *Agent   `json:"agent,omitempty"`
	Plan  *Planner `json:"plan,omitempty"`

	Graph *Graph `json:"graph,omitempty"`
	// Parallel nodes all see what this node sees. Their Merge defaults to
	// [DeclarationOrder], and their MaxConcurrency to 5.
	Parallel       []Node `json:"parallel,omitempty"`
	Merge          Merge  `json:"merge,omitempty"`
	MaxConcurrency int    `json:"max_concurrency,omitempty"`
	// Sequence nodes run in order, and each sees what those before it wrote.
	Sequence []Node  `json:"sequence,omitempty"`
	Repeat   *Repeat `json:"repeat,omitempty"`

	err error // from [Tool]
}

// Agent is a subagent: a child run with a fresh conversation, and the identity,
// workspace, policies and budget of the graph's run.
type Agent struct {
	// Prompt is a template.
	Prompt string `json:"prompt,omitempty"`
	// Harness names one that the worker has. The default is the run's.
	Harness string `json:"harness,omitempty"`
	// Instructions are added to the harness's own.
	Instructions string `json:"instructions,omitempty"`
	// Grants narrow the run's.
	Grants harness.Grants `json:"grants,omitzero"`
	// OutputSchema is a JSON Schema that the answer must fit. The answer is then
	// the result's output.
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
}

// Repeat runs a graph again and again, each pass on the state that the last left.
type Repeat struct {
	// While is tested before each pass and after the last.
	While string `json:"while"`
	// MaxIterations is required. If While is still true after that many passes,
	// the node fails.
	MaxIterations int `json:"max_iterations"`
	// Build names a [Builder] that the worker has, in place of Nodes.
	Build string `json:"build,omitempty"`
	Pass
}

// Pass is the graph of a [Repeat], which means nothing without its loop.
type Pass Graph

// Join is how many of a node's predecessors must succeed before it starts.
type Join int

// Any other Join is a number of predecessors.
const (
	All Join = 0
	Any Join = 1
)

// MarshalText implements [encoding.TextMarshaler].
func (j Join) MarshalText() ([]byte, error) { return []byte(j.String()), nil }

func (j Join) String() string {
	switch j {
	case All:
		return "all"
	case Any:
		return "any"
	}
	return strconv.Itoa(int(j))
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (j *Join) UnmarshalText(text []byte) error {
	switch n, err := strconv.Atoi(string(text)); {
	case strings.EqualFold(string(text), "all"):
		*j = All
	case strings.EqualFold(string(text), "any"):
		*j = Any
	case err != nil || n < 1:
		return fmt.Errorf("%.40q is not a join: use all, any or a number from 1", text)
	default:
		*j = Join(n)
	}
	return nil
}

// Kind names what the node is, as a file spells it: "set", "tool" and so on.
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
		{"set", n.Set != nil && !n.hasResult()},
	} {
		if kind.is {
			kinds = append(kinds, kind.name)
		}
	}
	return kinds
}

func (n Node) hasResult() bool { return n.Tool != "" || n.Agent != nil || n.Plan != nil }

// Body returns the graph within a node, if it has one. A plan's starts empty.
func (n Node) Body() (body Graph, ok bool) {
	switch {
	case n.Graph != nil:
		return *n.Graph, true
	case n.Repeat != nil:
		return Graph(n.Repeat.Pass), true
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
