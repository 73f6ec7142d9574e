package graphrun

import (
	"context"
	"errors"

	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
)

// nodeRun is one attempt at a node.
type nodeRun struct {
	graph.Node
	env     *runenv.Env
	attempt *step.Attempt
	// parent is the spec of the graph that the node belongs to.
	parent graphstate.Spec
	// seen is the graph's state as the node sees it.
	seen   graph.State
	launch graphstate.Launch
}

// RunNode is the activity that takes a node as far as it can go, and stores how it ended.
func RunNode(ctx context.Context, w *runenv.Worker, a *step.Attempt, id string) (harness.NodeStatus, error) {
	a.Step = graphstate.NodeStep(id)
	if stored, err := graphstate.OutcomeRecord(id).Get(ctx, a.Store.Reader, a.Run.Key); !errors.Is(err, store.ErrNotFound) {
		return stored.Status, err
	}
	env, err := w.Bind(ctx, a)
	if err != nil {
		return "", err
	}
	n := &nodeRun{env: env, attempt: a}
	var conflict error
	err = readState(ctx, env, a, func(s *graphstate.State) error {
		n.seen, conflict = s.Progress.View(id, s.Values)
		n.Node, _ = s.Progress.Node(id)
		n.parent = s.Spec
		return nil
	})
	if err != nil {
		return "", err
	}

	outcome, err := schedule.Outcome{}, conflict
	if conflict == nil {
		outcome, err = n.run(ctx)
	}
	if graphErr, ok := errors.AsType[*graph.Error](err); ok && ctx.Err() == nil {
		outcome = failedNode(graphErr.Reason, graphErr.Err.Error())
	} else if err != nil {
		return "", err
	}
	return outcome.Status, a.Update(ctx, func(tx *store.RunTx) error { return n.storeOutcome(ctx, tx, outcome) })
}

func completedNode(patch graph.State, err error) (schedule.Outcome, error) {
	return schedule.Outcome{NodeReport: harness.NodeReport{Status: harness.NodeCompleted}, Patch: patch}, err
}

func failedNode(reason, message string) schedule.Outcome {
	return schedule.Outcome{NodeReport: harness.NodeReport{Status: harness.NodeFailed, Reason: reason, Error: clip.Middle(message, step.MaxMessageBytes)}}
}

func (n *nodeRun) isCall() bool { return n.Tool != "" || n.Function != "" }

// run starts the node unless an earlier attempt has, and then waits for its call or its child.
func (n *nodeRun) run(ctx context.Context) (outcome schedule.Outcome, err error) {
	a := n.attempt
	n.launch, err = graphstate.LaunchRecord(n.ID).Get(ctx, a.Store.Reader, a.Run.Key)
	if errors.Is(err, store.ErrNotFound) {
		n.launch = graphstate.Launch{By: a.ID, At: store.Now()}
		holds, err := schedule.Holds(ctx, n.When, n.seen)
		switch {
		case err != nil || !holds:
			outcome.Status, outcome.Reason = harness.NodeSkipped, graph.ReasonConditionFalse
			return outcome, err
		case n.Kind() == "set":
			return completedNode(schedule.Patch(ctx, n.Node, n.seen, graph.Result{}))
		}
		if outcome, err = n.recallCall(ctx); err != nil || outcome.Status != "" {
			return outcome, err
		}
		if err := n.start(ctx); err != nil {
			return outcome, err
		}
	} else if err != nil {
		return outcome, err
	}
	if n.isCall() {
		return n.dispatchCall(ctx)
	}
	return n.joinChild(ctx)
}

// start stores the node's call or child in the same transaction as its launch, so that
// withdrawNode finds whatever an attempt has begun.
func (n *nodeRun) start(ctx context.Context) error {
	prepare := n.prepareChild
	if n.isCall() {
		prepare = n.prepareCall
	}
	put, err := prepare(ctx)
	if err != nil {
		return err
	}
	key := n.attempt.Run.Key
	return n.attempt.Update(ctx, func(tx *store.RunTx) error {
		_, outcomeErr := graphstate.OutcomeRecord(n.ID).Get(ctx, tx.Reader, key)
		_, launchErr := graphstate.LaunchRecord(n.ID).Get(ctx, tx.Reader, key)
		if !errors.Is(outcomeErr, store.ErrNotFound) || !errors.Is(launchErr, store.ErrNotFound) {
			return step.ErrSuperseded
		}
		if err := n.emitStarted(ctx, tx); err != nil {
			return err
		}
		if err := put(tx); err != nil {
			return err
		}
		return graphstate.LaunchRecord(n.ID).Put(ctx, tx.Tx, key, n.launch)
	})
}

func (n *nodeRun) emitStarted(ctx context.Context, tx *store.RunTx) error {
	report := harness.NodeReport{ID: n.ID, Kind: n.Kind(), Status: harness.NodeRunning, StartedAt: n.launch.At}
	if n.Tool != "" {
		report.CallID = graphstate.CallID(n.attempt.Run, n.ID)
	}
	return tx.Emit(ctx, harness.NodeStarted, report)
}

// storeOutcome stores how the node ended, unless it has an outcome already.
func (n *nodeRun) storeOutcome(ctx context.Context, tx *store.RunTx, outcome schedule.Outcome) error {
	if _, err := graphstate.OutcomeRecord(n.ID).Get(ctx, tx.Reader, tx.Run.Key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	// A set node starts and ends in this one transaction.
	if n.Kind() == "set" && outcome.Status == harness.NodeCompleted {
		if err := n.emitStarted(ctx, tx); err != nil {
			return err
		}
	}
	outcome.ID, outcome.FinishedAt = n.ID, store.Now()
	if outcome.Status != harness.NodeSkipped {
		outcome.StartedAt = n.launch.At
	}
	return graphstate.PutOutcome(ctx, tx, outcome)
}

// withdrawNode closes all that a node has opened if its work was cancelled before it stored an
// outcome. It does nothing for a node that has one.
func withdrawNode(ctx context.Context, w *runenv.Worker, a *step.Attempt, id string) error {
	if _, err := graphstate.OutcomeRecord(id).Get(ctx, a.Store.Reader, a.Run.Key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	target := a.Supersede(graphstate.NodeStep(id))
	if err := finish.Withdraw(ctx, w, target, graphstate.CallID(a.Run, id), a.Run.Key.Child(id), "its node was cancelled"); err != nil {
		return err
	}
	step.WakeQuestion(ctx, a)
	return a.Update(ctx, func(tx *store.RunTx) error { return graphstate.MarkCancelled(ctx, tx, id) })
}
