package belay

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// useGraph checks the request's graph, if it has one, and makes spec run it.
func (r Request) useGraph(spec *store.Spec) error {
	if r.Graph == nil {
		return nil
	}
	if err := r.Graph.Check(); err != nil {
		return invalid("%w", err)
	}
	spec.Driver = harness.Driver{Name: drivername.Graph}
	if len(spec.Input) == 0 {
		spec.Input = model.NewMessage(model.User, strings.TrimSpace("graph "+r.Graph.Name)).Parts
	}
	return nil
}

// Revise changes the steps of a running plan that have not yet started. If the
// plan is a node of a graph, call Revise on that node's run.
//
// If the revision's Base is not the plan's current version, it is rejected with
// the reason [graph.ReasonPlanStale]. The exception is a revision that has already
// been applied, which is accepted and changes nothing.
func (r *Run) Revise(ctx context.Context, revision graph.Revision, options ...InputOption) error {
	text, err := json.Marshal(revision)
	if err != nil {
		return invalid("the revision: %w", err)
	}
	return r.send(ctx, wire.SignalRevise, newInput(wire.Signal{Text: string(text)}, options))
}

// Graph returns the run's graph, with the state that it started from. For a plan, it
// returns the graph that the plan stands for. Only the run's owner may read it.
func (r *Run) Graph(ctx context.Context) (graph.Graph, error) {
	if err := r.checkOwner(); err != nil {
		return graph.Graph{}, err
	}
	return r.storedGraph(ctx)
}

func (r *Run) storedGraph(ctx context.Context) (graph.Graph, error) {
	g, err := store.GraphRecord.Get(ctx, r.client.store.Reader, r.key)
	if errors.Is(err, store.ErrNotFound) {
		err = notFound("run %s has no graph or plan of its own", r.ID())
	}
	return g, err
}

// Draw returns the run's graph or plan as a Mermaid flowchart, with each node
// coloured by its status. The nodes inside a repeat show the latest pass.
func (r *Run) Draw(ctx context.Context) (string, error) {
	g, err := r.storedGraph(ctx)
	if err != nil {
		return "", err
	}
	const page = 1000
	statuses := map[string]harness.NodeStatus{}
	for after := int64(0); ; {
		events, err := r.client.store.Events(ctx, r.key, after, page)
		if err != nil || len(events) == 0 {
			return g.Mermaid(statuses), err
		}
		for _, event := range events {
			var node harness.NodeReport
			if (event.Type == harness.NodeStarted || event.Type == harness.NodeFinished) && r.isSelfOrDescendant(event.RunID) && event.Decode(&node) == nil && node.Kind != schedule.ItemKind {
				statuses[nodePath(strings.TrimPrefix(event.RunID, r.ID())+"/"+node.ID)] = node.Status
			}
			after = event.Seq
		}
	}
}

// pathNumber matches the number of a pass or an item. A node's ID starts with a letter, so
// it is never mistaken for one.
var pathNumber = regexp.MustCompile(`/\d+`)

// nodePath removes the numbers from a path, so "/fix.try2/3/test" becomes "fix/test".
func nodePath(path string) string {
	return strings.TrimPrefix(pathNumber.ReplaceAllString(runid.WithoutTries(path), ""), "/")
}
