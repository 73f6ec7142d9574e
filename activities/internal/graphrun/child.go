package graphrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/activities/internal/continuation"
	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

func invalidNode(format string, args ...any) error {
	return &graph.Error{Reason: harness.ReasonInvalidRequest, Err: fmt.Errorf(format, args...)}
}

// prepareChild fills in the node's prompt or goal, and returns a function that stores its
// child run.
func (n *nodeRun) prepareChild(ctx context.Context) (func(*store.RunTx) error, error) {
	if n.Agent != nil {
		return n.prepareAgent(ctx)
	}
	body, _ := n.Body()
	child := subgraph{
		name: n.childName(), driver: drivername.Graph, task: n.Kind() + " " + n.ID, seen: n.seen, timeout: time.Duration(n.Timeout),
		nodes: len(body.Nodes),
		spec:  graphstate.Spec{Node: n.Node, Scope: cmp.Or(body.Name, n.parent.Scope+"/"+n.ID), AdmissionLimit: n.parent.AdmissionLimit},
	}
	var err error
	switch {
	case n.isItem():
		child.spec.Scope, child.task, child.nodes = n.parent.Scope, fmt.Sprintf("item %s of %s", n.name, n.parent.Node.ID), 0
	case n.ForEach != nil:
		var items int
		child.seen, items, err = schedule.ItemsState(ctx, *n.ForEach, n.seen)
		child.nodes *= items // Counting them all now refuses too long a list before any item runs.
	case n.Repeat != nil:
		child.driver, child.nodes = drivername.Repeat, 0 // Its nodes are counted with each pass.
	case n.Plan != nil:
		child.driver, child.seen = drivername.Plan, nil
		child.task, err = schedule.Render(ctx, n.Plan.Goal, n.seen)
	}
	return func(tx *store.RunTx) error { return child.create(ctx, n.env, tx) }, err
}

func (n *nodeRun) prepareAgent(ctx context.Context) (func(*store.RunTx) error, error) {
	agent := n.Agent
	prompt, err := schedule.Render(ctx, agent.Prompt, n.seen)
	if err != nil {
		return nil, err
	}
	spec, err := n.env.SubagentSpec(harness.Task{Prompt: prompt, Harness: agent.Harness, Instructions: agent.Instructions, Grants: agent.Grants, Worktree: agent.Worktree})
	if err != nil {
		return nil, invalidNode("%w", err)
	}
	spec.OutputSchema, spec.Model, spec.Role, spec.Timeout = agent.OutputSchema, agent.Model, agent.Role, time.Duration(n.Timeout)
	if file := agent.HarnessFile; file != nil {
		spec.Manifest, spec.Root = []byte(file.Manifest), file.Root
	}
	return func(tx *store.RunTx) error { return createChild(ctx, tx, n.childName(), spec, n.parent.AdmissionLimit) }, nil
}

// subgraph is a child run that works on a part of the graph with its parent's harness. It is
// not a subagent, so it does not count towards the limit on their depth.
type subgraph struct {
	spec               graphstate.Spec
	name, driver, task string
	seen               graph.State
	timeout            time.Duration
	// nodes is what the subgraph adds to the tree's count of nodes.
	nodes int
}

func (g subgraph) create(ctx context.Context, env *runenv.Env, tx *store.RunTx) error {
	if err := countNodes(ctx, tx, g.nodes); err != nil {
		return err
	}
	spec := env.Spec.Inherited()
	spec.Timeout = g.timeout
	spec.Driver, spec.Input = harness.Driver{Name: g.driver}, model.NewMessage(model.User, g.task).Parts
	if err := createChild(ctx, tx, g.name, spec, g.spec.AdmissionLimit); err != nil {
		return err
	}
	return putSpec(ctx, tx, tx.Run.Key.Child(g.name), g.spec, g.seen)
}

func createChild(ctx context.Context, tx *store.RunTx, name string, spec store.Spec, admissionLimit int) error {
	spec.AdmissionLimit = cmp.Or(spec.AdmissionLimit, admissionLimit)
	var err error
	if spec.Subagent {
		_, err = continuation.CreateAgent(ctx, tx, name, spec)
	} else {
		_, err = tx.CreateChild(ctx, name, spec)
	}
	if errors.Is(err, runid.ErrTooLong) {
		return invalidNode("%v", err)
	}
	return err
}

// finalReasons are the reasons for stopping a child that neither retry nor allow_failure overrules.
var finalReasons = []string{harness.ReasonDenied, harness.ReasonBudgetExhausted}

// joinChild waits for the node's child, and makes the child's result the node's outcome.
func (n *nodeRun) joinChild(ctx context.Context) (schedule.Outcome, error) {
	a := n.attempt
	result, err := awaitChild(ctx, n.env.Worker, a, n.childName(), n.launch)
	var gravity schedule.Gravity
	if err == nil && result.Status != harness.Completed {
		gravity, err = store.OrZero(gravityRecord.Get(ctx, a.Store.Reader, a.Run.Key.Child(n.childName())))
	}
	switch {
	case err != nil:
		return schedule.Outcome{}, err
	case result.Reason == harness.ReasonDeadlineExceeded && n.Timeout > 0:
		return schedule.Outcome{}, n.timedOut()
	case gravity.Final, result.Status == harness.Cancelled, result.Status == harness.Stopped && slices.Contains(finalReasons, result.Reason):
		outcome := failedNode(result.Reason, result.Error)
		outcome.Halt = result.Status == harness.Stopped && result.Reason == harness.ReasonDenied
		return outcome, nil
	case result.Status != harness.Completed:
		return schedule.Outcome{}, &failure{reason: result.Reason, Result: graph.Result{Text: result.Text, Error: result.Error}, mayHaveApplied: gravity.MayHaveApplied}
	case n.Agent != nil || n.Plan != nil:
		answer := graph.Result{OK: true, Text: result.Text, Output: result.Output}
		if result.Changes != nil {
			answer.Branch = result.Changes.Branch
		}
		return completedNode(schedule.Patch(ctx, n.Node, n.seen, answer))
	}
	return n.completedWith(loadPatch(ctx, a, patchRecord, a.Run.Key.Child(n.childName())))
}

// awaitChild first returns a [*wire.Wait] that has the workflow run a child. When the workflow
// has resumed the step after that, it returns the child's result.
func awaitChild(ctx context.Context, w *runenv.Worker, a *step.Attempt, name string, launch graphstate.Launch) (result harness.Result, err error) {
	child := a.Run.Key.Child(name)
	if a.ID.Resume <= launch.By.Resume && !launch.Finished {
		return result, &wire.Wait{Child: child}
	}
	err = a.Update(ctx, func(tx *store.RunTx) (err error) {
		result, err = finish.ChildResult(ctx, w, tx, child)
		return err
	})
	return result, err
}
