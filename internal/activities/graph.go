package activities

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/sdk/worker"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/schedule"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/template"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/yamlfile"
)

func (a *Activities) registerGraphs(r worker.ActivityRegistry) {
	register(a, r, wire.OpenGraph, (*op).openGraph)
	register(a, r, wire.AdvanceGraph, (*op).advanceGraph)
	register(a, r, wire.RunNode, (*op).runNode)
	register(a, r, wire.CloseGraph, (*op).closeGraph)
	register(a, r, wire.RunPass, (*op).runPass)
	register(a, r, wire.WritePlan, (*op).writePlan)
	register(a, r, wire.ReadOrders, (*op).readOrders)
}

// broken turns the breach of a graph's rule into an ending, and leaves other
// errors as they are.
func broken(err error) error {
	if breach, ok := errors.AsType[*graph.Error](err); ok {
		return fail(breach.Reason, "%v", breach.Err)
	}
	return err
}

// openGraph gives a run its job, unless its parent has.
func (o *op) openGraph(ctx context.Context, _ struct{}) (opened wire.Opened, err error) {
	if err := o.bind(ctx); err != nil {
		return opened, err
	}
	if _, err = jobRecord.Get(ctx, o.store.Reader, o.run.Key); errors.Is(err, store.ErrNotFound) {
		err = o.takeJob(ctx)
	}
	if err != nil {
		return opened, broken(err)
	}
	err = o.withBoard(ctx, func(b *board) error {
		opened = wire.Opened{Planning: b.planned == nil, Streaming: b.Node.Plan != nil && b.Node.Plan.Stream}
		return nil
	})
	return opened, err
}

func (o *op) takeJob(ctx context.Context) error {
	n, err := o.assignedNode(ctx)
	if err != nil {
		return err
	}
	g, _ := n.Body()
	limits := g.WithDefaults()
	slots := cmp.Or(o.bound.spec.AdmissionLimit, limits.AdmissionLimit)
	return o.update(ctx, func(tx *store.RunTx) error {
		if _, err := jobRecord.Get(ctx, tx.Reader, o.run.Key); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		root := o.run.Key.Root()
		if _, err := expansionRecord.Get(ctx, tx.Reader, root); errors.Is(err, store.ErrNotFound) {
			err = expansionRecord.Put(ctx, tx.Tx, root, expansion{Limit: limits.MaxExpandedNodes})
			if err != nil {
				return err
			}
		} else if err != nil {
			return err
		}
		if err := store.GraphRecord.Put(ctx, tx.Tx, o.run.Key, g); err != nil {
			return err
		}
		return putJob(ctx, tx, o.run.Key, job{Node: n, Scope: cmp.Or(g.Name, "graph"), Slots: slots}, nil)
	})
}

// assignedNode returns, checked, the graph that the client sent, or else what the
// options of the harness's driver describe.
func (o *op) assignedNode(ctx context.Context) (graph.Node, error) {
	driver, source := o.bound.def.Driver, "driver.options of harness "+o.bound.def.ID
	if driver.Name == wire.PlanDriver {
		planner, err := graph.ParsePlanner(source, driver.Options)
		n := graph.Node{Plan: &planner}
		if err == nil {
			if err = o.provides(n); err != nil {
				err = fail(graph.ReasonInvalid, "%s: %v", source, err)
			}
		}
		return n, err
	}
	g, err := store.GraphRecord.Get(ctx, o.store.Reader, o.run.Key)
	if errors.Is(err, store.ErrNotFound) {
		g, err = graph.Parse(source, driver.Options)
		task, _ := json.Marshal(o.bound.spec.Task())
		g.State = g.State.With(graph.State{"task": task})
	}
	if err == nil {
		err = g.Check(o.provides)
	}
	return graph.Node{Graph: &g}, err
}

// provides refuses a node that names what this worker or this run does not have,
// or whose arguments do not fit its tool.
func (o *op) provides(n graph.Node) error {
	switch {
	case n.Tool != "":
		if err := o.hasTool(n.Tool); err != nil {
			return err
		}
		tool, _ := o.bound.Tool(n.Tool)
		return template.Arguments{Tool: n.Tool, JSON: n.Args}.Fit(tool.Schema)
	case n.Function != "":
		return has("function", o.config.Functions, n.Function)
	case n.Repeat != nil && n.Repeat.Build != "":
		return has("builder", o.config.Builders, n.Repeat.Build)
	case n.Agent != nil && n.Agent.Harness != "":
		return has("harness", o.config.Harnesses, n.Agent.Harness)
	case n.Plan != nil:
		for _, entry := range n.Plan.Catalog {
			if err := cmp.Or(o.hasTool(entry.Tool), o.provides(graph.Node{Agent: entry.Agent})); err != nil {
				return err
			}
		}
	}
	return nil
}

// hasTool accepts the empty name, which an agent's entry has.
func (o *op) hasTool(name string) error {
	if _, ok := o.bound.Tool(name); ok || name == "" {
		return nil
	}
	return fmt.Errorf("harness %q has no tool %.80q: %s", o.bound.def.ID, name, yamlfile.Suggest(name, o.bound.ToolNames()))
}

func has[V any](kind string, known map[string]V, name string) error {
	if _, ok := known[name]; ok {
		return nil
	}
	if len(known) == 0 {
		return fmt.Errorf("the worker has no %s %.80q: a Go program registers these in belay.WorkerOptions", kind, name)
	}
	return fmt.Errorf("the worker has no %s %.80q: %s", kind, name, yamlfile.Suggest(name, slices.Sorted(maps.Keys(known))))
}

// putJob stores a run's job, with the state that it starts from.
func putJob(ctx context.Context, tx *store.RunTx, key wire.Key, j job, seen graph.State) (err error) {
	body, _ := j.Node.Body()
	if j.Node.Repeat == nil {
		if err := expand(ctx, tx, len(body.Nodes)); err != nil {
			return err
		}
	}
	if j.Entry, err = tx.PackState(ctx, body.State.With(seen)); err != nil {
		return err
	}
	if j.Node.Graph != nil {
		body.State = nil // Entry has it.
		j.Node.Graph = &body
	}
	return jobRecord.Put(ctx, tx.Tx, key, j)
}

// expansion counts the nodes of a whole tree, and is kept by its root.
type expansion struct {
	Nodes int `json:"nodes"`
	Limit int `json:"limit"`
}

const expansionRecord store.Record[expansion] = "graph/expansion"

func expand(ctx context.Context, tx *store.RunTx, nodes int) error {
	root := tx.Run.Key.Root()
	e, err := expansionRecord.Get(ctx, tx.Reader, root)
	if err != nil {
		return err
	}
	if e.Nodes += nodes; e.Nodes > e.Limit {
		return &graph.Error{Reason: graph.ReasonExpansionLimit, Err: fmt.Errorf("the run would have more than %d nodes in all: raise max_expanded_nodes", e.Limit)}
	}
	return expansionRecord.Put(ctx, tx.Tx, root, e)
}

// advanceGraph records the ends of nodes, and says which to start and to cancel.
func (o *op) advanceGraph(ctx context.Context, in wire.Advance) (moves wire.Moves, err error) {
	for _, id := range in.Ended {
		if err := o.closeNode(ctx, id); err != nil {
			return moves, err
		}
	}
	record := stepRecord[wire.Moves](o, "")
	err = o.onBoard(ctx, func(tx *store.RunTx, b *board) (err error) {
		if moves, err = record.Get(ctx, tx.Reader, o.run.Key); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if len(in.Ended) > 0 {
			if err := b.make(ctx, tx, move{Ended: in.Ended}); err != nil {
				return err
			}
			moves.Cancel = slices.DeleteFunc(b.cancel, func(id string) bool { return slices.Contains(in.Ended, id) })
		}
		if !in.Hold {
			ready, room := b.progress.Ready(), b.Slots+maxWaitingNodes-b.progress.Running()
			moves.Start = ready[:max(min(len(ready), room), 0)]
		}
		if moves.Done = b.progress.Done() && b.planned != nil; moves.Done || len(moves.Start) > 0 {
			if err := b.make(ctx, tx, move{Started: moves.Start, Sealed: moves.Done}); err != nil {
				return err
			}
		}
		return record.Put(ctx, tx.Tx, o.run.Key, moves)
	})
	o.callNext(ctx)
	return moves, err
}

// closeGraph merges the patches of a graph that is done, and returns its answer.
func (o *op) closeGraph(ctx context.Context, _ struct{}) (wire.Text, error) {
	var (
		patch  graph.State
		answer string
	)
	if err := o.withBoard(ctx, func(b *board) (err error) {
		if err := b.failure(); err != nil {
			return err
		}
		if patch, err = b.progress.Patch(); err == nil {
			answer, err = b.answer(ctx, b.entry.With(patch))
		}
		return broken(err)
	}); err != nil {
		return wire.Text{}, err
	}
	return once(ctx, o, func(tx *store.RunTx) (wire.Text, error) {
		if err := putPatch(ctx, tx, patchRecord, patch); err != nil {
			return wire.Text{}, err
		}
		return o.keep(ctx, tx, "answer", answer)
	})
}

func putPatch(ctx context.Context, tx *store.RunTx, record store.Record[store.State], patch graph.State) error {
	packed, err := tx.PackState(ctx, patch)
	if err != nil {
		return err
	}
	return record.Put(ctx, tx.Tx, tx.Run.Key, packed)
}

func (o *op) loadPatch(ctx context.Context, record store.Record[store.State], key wire.Key) (graph.State, error) {
	packed, err := record.Get(ctx, o.store.Reader, key)
	if err != nil {
		return nil, err
	}
	return o.store.UnpackState(ctx, o.run, packed)
}

// ownReasons say more of a graph than that one of its steps failed.
var ownReasons = []string{graph.ReasonMergeConflict, graph.ReasonIterationLimit, graph.ReasonExpansionLimit,
	graph.ReasonInvalid, graph.ReasonPlanInvalid, graph.ReasonPlanInterrupted}

// failure returns the ending of a graph that is done, unless it succeeded.
func (b *board) failure() error {
	cause, failed := b.progress.Failure()
	message := fmt.Sprintf("node %s %s: %s", cause.ID, cause.Status, cause.Error)
	switch {
	case cause.Reason == harness.ReasonBudgetExhausted, cause.Halt && cause.Reason == harness.ReasonDenied:
		return stop(cause.Reason, "%s", message)
	case b.planned.Reason != "":
		return fail(b.planned.Reason, "%s", b.planned.Message)
	case !failed:
		return nil
	case cause.Halt || slices.Contains(ownReasons, cause.Reason):
		return fail(cause.Reason, "%s", message)
	}
	return fail(graph.ReasonStepFailed, "%s", message)
}

func (b *board) answer(ctx context.Context, final graph.State) (string, error) {
	if steps := b.plan.Steps; len(steps) > 0 {
		var last graph.Result
		err := json.Unmarshal(final[steps[len(steps)-1].ID], &last)
		return last.Text, err
	}
	body, _ := b.Node.Body()
	return schedule.Render(ctx, body.Answer, final)
}

// reportGraph ends the open nodes of a run that is ending, and adds to its result
// where each node stands and what state the completed ones left.
func reportGraph(ctx context.Context, tx *store.RunTx, result *harness.Result) error {
	b, err := loadBoard(ctx, tx.Reader, *tx.Run)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	var last move
	for _, report := range b.progress.Reports() {
		if report.Status == harness.NodeRunning {
			last.Ended = append(last.Ended, report.ID)
			if err := markCancelled(ctx, tx, report.ID); err != nil {
				return err
			}
		}
	}
	b.progress.Halt(store.Now())
	ended, err := b.apply(ctx, tx.Reader, *tx.Run, last)
	if err != nil {
		return err
	}
	result.Nodes = b.progress.Reports()
	// A nested graph hands its parent a patch instead, and a conflict leaves no state.
	if patch, conflict := b.progress.Patch(); conflict == nil && result.Output == nil && (b.Node.ID == "" || b.Node.Plan != nil) {
		if result.Output, err = json.Marshal(b.entry.With(patch)); err != nil {
			return err
		}
	}
	return announceEnds(ctx, tx, ended)
}
