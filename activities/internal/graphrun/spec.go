package graphrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/graphs/nodecheck"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// storeOwnSpec stores the spec of a run that is not part of a larger graph.
func storeOwnSpec(ctx context.Context, env *runenv.Env, a *step.Attempt) error {
	node, err := assignedNode(ctx, env, a)
	if err != nil {
		return err
	}
	if err := checkAgainstEarlier(ctx, env, a, node); err != nil {
		return err
	}
	g, _ := node.Body()
	limits := g.WithDefaults()
	spec := graphstate.Spec{Node: node, Scope: cmp.Or(g.Name, "graph"), AdmissionLimit: cmp.Or(env.Spec.AdmissionLimit, limits.AdmissionLimit)}
	key := a.Run.Key
	return a.Update(ctx, func(tx *store.RunTx) error {
		if _, err := graphstate.SpecRecord.Get(ctx, tx.Reader, key); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		// The first graph in a tree of runs sets the limit for all of them.
		_, err := nodeCountRecord.Get(ctx, tx.Reader, key.Root())
		if errors.Is(err, store.ErrNotFound) {
			err = nodeCountRecord.Put(ctx, tx.Tx, key.Root(), nodeCount{Limit: limits.MaxExpandedNodes})
		}
		if err != nil {
			return err
		}
		if err := store.GraphRecord.Put(ctx, tx.Tx, key, g); err != nil {
			return err
		}
		if err := countNodes(ctx, tx, len(g.Nodes)); err != nil {
			return err
		}
		return putSpec(ctx, tx, key, spec, nil)
	})
}

// assignedNode checks and returns the graph that the client sent or, without one, the graph
// or planner in the options of the harness's driver.
func assignedNode(ctx context.Context, env *runenv.Env, a *step.Attempt) (graph.Node, error) {
	driver, source := env.Definition.Driver, "driver.options of harness "+env.Definition.ID
	if driver.Name == drivername.Plan {
		options, err := graph.ParsePlanner(source, driver.Options)
		if err != nil {
			return graph.Node{}, err
		}
		node := graph.Node{Plan: &options}
		if err := available(env).CheckNode(node); err != nil {
			return node, &graph.Error{Reason: graph.ReasonInvalid, Err: fmt.Errorf("%s: %w", source, err)}
		}
		return node, nil
	}
	g, err := store.GraphRecord.Get(ctx, a.Store.Reader, a.Run.Key)
	if errors.Is(err, store.ErrNotFound) {
		g, err = harnessGraph(env, source)
	}
	if err != nil {
		return graph.Node{}, err
	}
	return graph.Node{Graph: &g}, g.Check(available(env).CheckNode)
}

// harnessGraph returns the graph that is the driver of the run's harness. The graph finds the run's
// task in its state, and a task that is a JSON object is also laid over the state.
func harnessGraph(env *runenv.Env, source string) (graph.Graph, error) {
	g, err := graph.Parse(source, env.Definition.Driver.Options)
	if err == nil && env.Worker.AllowManifests {
		g, err = g.WithHarnessFiles(env.Worker.Catalog, env.Definition.Root)
	}
	if err != nil {
		return g, err
	}
	task := env.Spec.Task()
	var object graph.State
	if json.Unmarshal([]byte(strings.TrimPrefix(task, "\ufeff")), &object) != nil {
		object = nil
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		// Otherwise whoever starts the run could forge a decision, and so leave a loop that waits for one.
		if g.Any(func(n graph.Node) bool { return n.Approval != nil && (key == n.ID || n.Set[key] != "") }) {
			return g, invalidNode("the task cannot set %.80q, because an approval node writes it", key)
		}
	}
	text, err := json.Marshal(task)
	g.State = g.State.With(object).With(graph.State{"task": text})
	return g, err
}

// available returns the tools, functions, builders and harnesses that the run's nodes can name.
func available(env *runenv.Env) nodecheck.Available {
	w := env.Worker
	return nodecheck.Available{
		Harness: env.Definition.ID, Tools: env.ToolNames(),
		Schema: func(name string) (json.RawMessage, bool) {
			tool, ok := env.Tool(name)
			return tool.Schema, ok
		},
		Functions: slices.Sorted(maps.Keys(w.Functions)), Builders: slices.Sorted(maps.Keys(w.Builders)), Harnesses: slices.Sorted(maps.Keys(w.Harnesses)),
	}
}

// putSpec stores a run's spec. The run starts from its graph's own state, overlaid with the
// state that its node sees in the enclosing graph.
func putSpec(ctx context.Context, tx *store.RunTx, key runid.Key, spec graphstate.Spec, seen graph.State) (err error) {
	body, _ := spec.Node.Body()
	if spec.Initial, err = tx.PackState(ctx, body.State.With(seen)); err != nil {
		return err
	}
	if spec.Node.Graph != nil {
		body.State = nil // spec.Initial holds it now.
		spec.Node.Graph = &body
	}
	return graphstate.SpecRecord.Put(ctx, tx.Tx, key, spec)
}

// nodeCount counts the nodes of all the graphs in a tree of runs. The root run keeps it.
type nodeCount struct {
	Nodes int `json:"nodes"`
	Limit int `json:"limit"`
}

const nodeCountRecord store.Record[nodeCount] = "graph/expansion"

// countNodes adds to the tree's count of nodes, unless that would exceed its limit.
func countNodes(ctx context.Context, tx *store.RunTx, nodes int) error {
	root := tx.Run.Key.Root()
	count, err := nodeCountRecord.Get(ctx, tx.Reader, root)
	if err != nil {
		return err
	}
	count.Nodes += nodes
	if count.Nodes > count.Limit {
		return &graph.Error{Reason: graph.ReasonExpansionLimit, Err: fmt.Errorf("the run would have more than %d nodes in all: raise max_expanded_nodes", count.Limit)}
	}
	return nodeCountRecord.Put(ctx, tx.Tx, root, count)
}
