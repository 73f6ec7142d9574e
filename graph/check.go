package graph

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/expr"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/graphs/dag"
	"github.com/belay/belay/internal/graphs/template"
	"github.com/belay/belay/internal/runid"
)

var (
	nodeID    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)
	graphName = regexp.MustCompile(`^[^/\p{Cc}]{0,128}$`)
)

// Check returns an [*Error] if the graph could not run. The error names the field
// and, if the graph came from a file, the line. Check also calls each of checks on
// every node, including nested nodes.
func (g Graph) Check(checks ...func(Node) error) error {
	c := checker{limit: cmp.Or(g.MaxNodes, defaultNodes), checks: checks}
	err := cmp.Or(
		checkRange(g.MaxNodes, maxNodes, "max_nodes"),
		checkRange(g.MaxExpandedNodes, maxExpanded, "max_expanded_nodes"),
		checkRange(g.AdmissionLimit, maxNodes, "admission_limit"),
		fielderr.At(template.Check(g.Answer), "answer"),
	)
	if err == nil {
		err = c.graph(g, nesting{})
	}
	if path, cause := fielderr.Split(err); err != nil && g.source != nil {
		err = g.source.At(path...).Errorf("%w", cause)
	}
	return withReason(ReasonInvalid, err)
}

// checker walks a graph and its nested graphs, counting their nodes against limit.
type checker struct {
	limit, count int
	checks       []func(Node) error
}

// nesting says how deep a node lies in the outermost graph, and how long its path
// is.
type nesting struct{ depth, pathBytes int }

func (c *checker) graph(g Graph, at nesting) error {
	if err := checkSettings(g, at); err != nil {
		return err
	}
	return fielderr.At(c.nodes(g.Nodes, at), "nodes")
}

// checkSettings checks every field of a graph that applies at any depth, except
// its nodes.
func checkSettings(g Graph, at nesting) error {
	switch {
	case !graphName.MatchString(g.Name):
		return fielderr.At(errors.New("a name is at most 128 characters on one line, with no slash"), "name")
	case g.OnFailure != "" && g.OnFailure != Continue && g.OnFailure != Stop:
		return fielderr.At(fmt.Errorf("unknown policy %.40q: use continue or stop", g.OnFailure), "on_failure")
	case at.depth > 0 && (g.Answer != "" || g.AdmissionLimit != 0 || g.MaxNodes != 0 || g.MaxExpandedNodes != 0):
		return errors.New("only the outermost graph has answer, admission_limit, max_nodes and max_expanded_nodes")
	}
	for _, key := range slices.Sorted(maps.Keys(g.State)) {
		if !json.Valid(g.State[key]) {
			return fielderr.At(errors.New("it is not JSON"), "state", key)
		}
	}
	if g.Merge != "" && g.Merge != Strict && g.Merge != DeclarationOrder {
		return fielderr.At(fmt.Errorf("unknown merge %.40q: use strict or declaration_order", g.Merge), "merge")
	}
	return checkRange(g.MaxConcurrency, maxConcurrency, "max_concurrency")
}

// checkRange returns an error unless value is between 1 and most, or is zero,
// which means that the limit is not set.
func checkRange(value, most int, field string) error {
	if value < 0 || value > most {
		return fielderr.At(fmt.Errorf("%d is out of range: use 1 to %d", value, most), field)
	}
	return nil
}

func (c *checker) nodes(nodes []Node, at nesting) error {
	c.count += len(nodes)
	switch {
	case len(nodes) == 0:
		return errors.New("there must be at least one node")
	case c.count > c.limit:
		return fmt.Errorf("the graph has more than %d nodes: max_nodes can raise that to %d", c.limit, maxNodes)
	case at.depth >= maxDepth:
		return fmt.Errorf("graphs are nested more than %d deep", maxDepth)
	}
	var edges []dag.Node
	for i, n := range nodes {
		inner := nesting{at.depth + 1, at.pathBytes + 1 + len(n.ID)}
		if n.Retry != nil {
			inner.pathBytes += len(runid.TryName("", maxTries-1)) // The path includes the number of the try.
		}
		if err := c.node(n, inner); err != nil {
			return fielderr.At(err, i)
		}
		edges = append(edges, dag.Node{ID: n.ID, InputsFrom: n.InputsFrom, DependsOn: n.DependsOn})
	}
	_, err := dag.New(edges)
	return err
}

func (c *checker) node(n Node, at nesting) error {
	switch kinds, predecessors := n.kinds(), len(n.DependsOn)+len(n.InputsFrom); {
	case !nodeID.MatchString(n.ID):
		return fielderr.At(fmt.Errorf("%.80q is not an ID: use a letter and up to 63 more letters, digits, dashes and underscores", n.ID), "id")
	case at.pathBytes > maxPathBytes:
		return fielderr.At(fmt.Errorf("the node's path is over %d bytes: shorten the IDs around it", maxPathBytes), "id")
	case len(kinds) == 0:
		return errors.New("a node needs one of set, function, tool, agent, plan, approval, sleep, graph, parallel, sequence, repeat and for_each")
	case len(kinds) > 1:
		return fmt.Errorf("a node cannot be both %s and %s: make two nodes", kinds[0], kinds[1])
	case n.Join < Settled || int(n.Join) > predecessors:
		return fielderr.At(fmt.Errorf("it can never be met: the node has %d in depends_on and inputs_from", predecessors), "join")
	case n.Tool == "" && n.Args != nil:
		return errors.New("only a tool node has args")
	case n.Sleep < 0, n.Timeout < 0, n.Retry != nil && n.Retry.WaitAfter(1) < 0:
		return errors.New("a length of time cannot be negative")
	case n.Retry != nil && (n.Retry.Attempts < 1 || n.Retry.Attempts > maxTries):
		return fielderr.At(fmt.Errorf("a retry needs attempts, from 1 to %d", maxTries), "retry", "attempts")
	case n.Parallel == nil && (n.Merge != "" || n.MaxConcurrency != 0):
		return errors.New("only a parallel node has merge and max_concurrency")
	}
	if err := checkExpressions(n); err != nil {
		return err
	}
	if err := c.body(n, at); err != nil {
		return err
	}
	for _, check := range c.checks {
		if err := check(n); err != nil {
			return fielderr.At(err, n.Kind())
		}
	}
	return nil
}

func checkExpressions(n Node) error {
	if n.When != "" {
		if _, err := expr.CompileBool(n.When, "state"); err != nil {
			return fielderr.At(err, "when")
		}
	}
	if n.Set != nil && len(n.Set) == 0 {
		return fielderr.At(errors.New("it must set at least one key"), "set")
	}
	variables := []string{"state"}
	if n.hasResult() {
		variables = append(variables, "result")
	}
	for _, key := range slices.Sorted(maps.Keys(n.Set)) {
		if _, err := expr.Compile(n.Set[key], variables...); err != nil {
			return fielderr.At(err, "set", key)
		}
	}
	return fielderr.At(cmp.Or(n.err, template.Arguments{Tool: n.Tool, JSON: n.Args}.Check()), "args")
}

// body checks the fields that belong to the node's kind, including any nested
// nodes.
func (c *checker) body(n Node, at nesting) error {
	switch {
	case n.Agent != nil:
		return fielderr.At(cmp.Or(checkPrompt(n.Agent.Prompt, "prompt"), n.Agent.check()), "agent")
	case n.Plan != nil:
		return fielderr.At(cmp.Or(checkPrompt(n.Plan.Goal, "goal"), n.Plan.check()), "plan")
	case n.Approval != nil:
		return fielderr.At(checkPrompt(n.Approval.Show, "show"), "approval")
	case n.ForEach != nil:
		return fielderr.At(c.forEach(*n.ForEach, at), "for_each")
	case n.Graph != nil:
		return fielderr.At(c.graph(*n.Graph, at), "graph")
	case n.Repeat != nil:
		return fielderr.At(c.repeat(*n.Repeat, at), "repeat")
	case n.Parallel != nil:
		if err := checkSettings(Graph{Merge: n.Merge, MaxConcurrency: n.MaxConcurrency}, at); err != nil {
			return err
		}
		return fielderr.At(c.steps(n.Parallel, at), "parallel")
	case n.Sequence != nil:
		return fielderr.At(c.steps(n.Sequence, at), "sequence")
	}
	return nil
}

// steps checks the nodes of a parallel or a sequence, which cannot have edges of
// their own.
func (c *checker) steps(nodes []Node, at nesting) error {
	for i, n := range nodes {
		if len(n.DependsOn)+len(n.InputsFrom) > 0 {
			return fielderr.At(errors.New("the list sets the order here: for depends_on and inputs_from, use a nested graph"), i)
		}
	}
	return c.nodes(nodes, at)
}

func (c *checker) repeat(r Repeat, at nesting) error {
	switch {
	case r.MaxIterations < 1 || r.MaxIterations > maxNodes:
		return fielderr.At(fmt.Errorf("a repeat needs max_iterations, from 1 to %d", maxNodes), "max_iterations")
	case strings.TrimSpace(r.While) == "":
		return fielderr.At(errors.New("a repeat needs a condition"), "while")
	case r.Build != "" && r.Nodes != nil:
		return errors.New("a repeat has either nodes or build")
	}
	if _, err := expr.CompileBool(r.While, "state"); err != nil {
		return fielderr.At(err, "while")
	}
	// The path of each nested node includes the number of the pass.
	at.pathBytes += len(fmt.Sprint("/", r.MaxIterations))
	if r.Build != "" {
		return checkSettings(Graph(r.Pass), at)
	}
	return c.graph(Graph(r.Pass), at)
}

func (c *checker) forEach(f ForEach, at nesting) error {
	if strings.TrimSpace(f.Items) == "" {
		return fielderr.At(errors.New("a for_each needs an expression that gives its list"), "items")
	}
	if _, err := expr.Compile(f.Items, "state"); err != nil {
		return fielderr.At(err, "items")
	}
	if !nodeID.MatchString(f.Key()) {
		return fielderr.At(fmt.Errorf("%.80q is not a name: use a letter and up to 63 more letters, digits, dashes and underscores", f.As), "as")
	}
	// The path of each nested node includes the number of the item.
	at.pathBytes += len(fmt.Sprint("/", maxNodes))
	return c.graph(Graph{Nodes: f.Nodes, MaxConcurrency: f.MaxConcurrency, OnFailure: f.OnFailure}, at)
}

func checkPrompt(text, field string) error {
	if strings.TrimSpace(text) == "" {
		return fielderr.At(errors.New("it is required"), field)
	}
	return fielderr.At(template.Check(text), field)
}

func (a Agent) check() error {
	switch {
	case a.Model != "" && a.Role != "":
		return errors.New("an agent has either a model or a role")
	case a.Model != "" && !strings.Contains(a.Model, "/"):
		return fielderr.At(fmt.Errorf("%.80q is not a model: write it as PROVIDER/NAME", a.Model), "model")
	case a.OutputSchema == nil:
		return nil
	}
	return fielderr.At(harness.OutputSchema{Schema: a.OutputSchema}.Validate(), "output_schema")
}
