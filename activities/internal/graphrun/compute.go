package graphrun

import (
	"context"
	"slices"

	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
)

// computed is the whole outcome of a graph that has only set nodes. Such a graph has no effect and
// nothing to wait for, so its child run needs no workflow. It is stored already finished.
type computed struct {
	outcomes []schedule.Outcome
	patch    graph.State
}

// compute works a subgraph out. It returns nil if the subgraph needs a workflow: if it has another
// kind of node, or if anything in it fails.
func compute(ctx context.Context, g subgraph) *computed {
	body, _ := g.spec.Node.Body()
	if slices.ContainsFunc(body.Nodes, func(n graph.Node) bool { return n.Kind() != "set" }) {
		return nil
	}
	progress, err := schedule.BeginWithin(g.spec.Node, 0)
	if err != nil {
		return nil
	}
	var c computed
	initial := body.State.With(g.seen)
	for ready := progress.Ready(); len(ready) > 0; ready = progress.Ready() {
		id := ready[0]
		progress.Start(id)
		node, _ := progress.Node(id)
		seen, err := progress.View(id, initial)
		if err != nil {
			return nil
		}
		outcome, err := computeNode(ctx, node, seen)
		if err != nil {
			return nil
		}
		progress.Finish(outcome)
		c.outcomes = append(c.outcomes, outcome)
	}
	_, failed := progress.Failure()
	if c.patch, err = progress.Patch(); err != nil || failed || len(c.outcomes) < len(body.Nodes) {
		return nil
	}
	return &c
}

func computeNode(ctx context.Context, node graph.Node, seen graph.State) (outcome schedule.Outcome, err error) {
	outcome.ID, outcome.FinishedAt = node.ID, store.Now()
	if holds, err := schedule.Holds(ctx, node.When, seen); err != nil || !holds {
		outcome.Status, outcome.Reason = harness.NodeSkipped, graph.ReasonConditionFalse
		return outcome, err
	}
	n := nodeRun{Node: node}
	completed, err := n.completedWith(schedule.Patch(ctx, node, seen, graph.Result{}))
	completed.ID, completed.StartedAt, completed.FinishedAt = node.ID, outcome.FinishedAt, store.Now()
	return completed, err
}

// finishChild gives a child run that has just been created the log, the events and the result that
// its workflow would have given it.
func (c *computed) finishChild(ctx context.Context, w *runenv.Worker, child *store.RunTx) error {
	s, err := graphstate.Load(ctx, child.Reader, *child.Run)
	if err != nil {
		return err
	}
	for _, outcome := range c.outcomes {
		if outcome.Status == harness.NodeCompleted {
			started := harness.NodeReport{ID: outcome.ID, Kind: "set", Status: harness.NodeRunning, StartedAt: outcome.StartedAt}
			if err := child.Emit(ctx, harness.NodeStarted, started); err != nil {
				return err
			}
		}
		if err := graphstate.PutOutcome(ctx, child, outcome); err != nil {
			return err
		}
		for _, entry := range []graphstate.LogEntry{{Started: []string{outcome.ID}}, {Ended: []string{outcome.ID}}} {
			if err := s.Append(ctx, child, entry); err != nil {
				return err
			}
		}
	}
	if err := putPatch(ctx, child, patchRecord, c.patch); err != nil {
		return err
	}
	return finish.Complete(ctx, w, child)
}
