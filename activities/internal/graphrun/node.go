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
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
)

// nodeRun is one attempt at a node.
type nodeRun struct {
	graph.Node
	// name identifies the node in its graph's progress. It is the node's ID, or the number of the
	// item of a for_each whose work the node does.
	name    string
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
	n := &nodeRun{name: id, env: env, attempt: a}
	var conflict error
	err = readState(ctx, env, a, func(s *graphstate.State) error {
		n.Node, n.seen, conflict = s.Work(id)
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
	if n.isItem() && outcome.Status == harness.NodeCompleted {
		if outcome.Patch, err = schedule.ItemPatch(id, outcome.Patch); err != nil {
			return "", err
		}
	}
	return outcome.Status, a.Update(ctx, func(tx *store.RunTx) error { return n.storeOutcome(ctx, tx, outcome) })
}

func completedNode(patch graph.State, err error) (schedule.Outcome, error) {
	return schedule.Outcome{NodeReport: harness.NodeReport{Status: harness.NodeCompleted}, Patch: patch}, err
}

// failedNode returns the outcome of a failure that neither retry nor allow_failure covers.
func failedNode(reason, message string) schedule.Outcome {
	report := harness.NodeReport{Status: harness.NodeFailed, Reason: reason, Error: clip.Middle(message, step.MaxMessageBytes)}
	return schedule.Outcome{NodeReport: report, Gravity: schedule.Gravity{Final: true}}
}

func (n *nodeRun) isCall() bool { return n.Tool != "" || n.Function != "" }

func (n *nodeRun) isItem() bool { return n.parent.Node.ForEach != nil }

// callID returns the ID of the current try's tool call or approval.
func (n *nodeRun) callID() string { return n.launch.CallID(n.attempt.Run, n.name) }

// childName returns the name of the current try's child run.
func (n *nodeRun) childName() string { return runid.TryName(n.name, n.launch.Retries) }

// run starts the node unless an earlier attempt has, and then waits for its work.
func (n *nodeRun) run(ctx context.Context) (outcome schedule.Outcome, err error) {
	a := n.attempt
	n.launch, err = graphstate.LaunchRecord(n.name).Get(ctx, a.Store.Reader, a.Run.Key)
	if errors.Is(err, store.ErrNotFound) {
		n.launch = graphstate.Launch{By: a.ID, At: store.Now()}
		holds, err := schedule.Holds(ctx, n.When, n.seen)
		switch {
		case err != nil || !holds:
			outcome.Status, outcome.Reason = harness.NodeSkipped, graph.ReasonConditionFalse
			return outcome, err
		case n.Kind() == "set":
			return n.set(ctx)
		}
		if outcome, err = n.recallCall(ctx); err != nil || outcome.Status != "" {
			return outcome, err
		}
		if err := n.start(ctx, graphstate.Launch{}); err != nil {
			return outcome, err
		}
	} else if err != nil {
		return outcome, err
	}
	return n.tryUntilSettled(ctx)
}

// set evaluates the expressions of a set node. They would give the same again, so there is no retry.
func (n *nodeRun) set(ctx context.Context) (schedule.Outcome, error) {
	patch, err := schedule.Patch(ctx, n.Node, n.seen, graph.Result{})
	if mistake, ok := errors.AsType[*graph.Error](err); ok && n.AllowFailure && ctx.Err() == nil {
		return n.acceptFailure(ctx, &failure{Result: graph.Result{Error: mistake.Err.Error()}})
	}
	return n.completedWith(patch, err)
}

// awaitWork waits for the current try, and returns its outcome or a [*failure].
func (n *nodeRun) awaitWork(ctx context.Context) (schedule.Outcome, error) {
	switch {
	case n.isCall():
		return n.dispatchCall(ctx)
	case n.Approval != nil:
		return n.awaitApproval(ctx)
	case n.Sleep != 0:
		return n.sleep()
	}
	return n.joinChild(ctx)
}

// start stores the call or child of the current try in the same transaction as its launch, so that
// withdrawNode finds whatever an attempt has begun. replaces is the launch that is stored now, if any.
func (n *nodeRun) start(ctx context.Context, replaces graphstate.Launch) (err error) {
	put := func(*store.RunTx) error { return nil }
	if n.isCall() {
		put, err = n.prepareCall(ctx)
	} else if schedule.HasChild(n.Node) {
		put, err = n.prepareChild(ctx)
	}
	if err != nil {
		return err
	}
	return n.storeLaunch(ctx, replaces, func(tx *store.RunTx) error {
		if err := n.emitStarted(ctx, tx); err != nil {
			return err
		}
		return put(tx)
	})
}

// storeLaunch stores the node's launch together with what put writes, unless another attempt has
// taken the node further.
func (n *nodeRun) storeLaunch(ctx context.Context, replaces graphstate.Launch, put func(*store.RunTx) error) error {
	key, record := n.attempt.Run.Key, graphstate.LaunchRecord(n.name)
	return n.attempt.Update(ctx, func(tx *store.RunTx) error {
		_, outcomeErr := graphstate.OutcomeRecord(n.name).Get(ctx, tx.Reader, key)
		stored, launchErr := store.OrZero(record.Get(ctx, tx.Reader, key))
		if !errors.Is(outcomeErr, store.ErrNotFound) || launchErr != nil || stored.By != replaces.By {
			return step.ErrSuperseded
		}
		if err := put(tx); err != nil {
			return err
		}
		return record.Put(ctx, tx.Tx, key, n.launch)
	})
}

func (n *nodeRun) emitStarted(ctx context.Context, tx *store.RunTx) error {
	report := harness.NodeReport{ID: n.name, Kind: n.Kind(), Status: harness.NodeRunning, StartedAt: n.launch.At, Retries: n.launch.Retries}
	if n.isItem() {
		report.Kind = schedule.ItemKind
	}
	if n.Tool != "" {
		report.CallID = n.callID()
	}
	return tx.Emit(ctx, harness.NodeStarted, report)
}

// storeOutcome stores how the node ended, unless it has an outcome already.
func (n *nodeRun) storeOutcome(ctx context.Context, tx *store.RunTx, outcome schedule.Outcome) error {
	if _, err := graphstate.OutcomeRecord(n.name).Get(ctx, tx.Reader, tx.Run.Key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	// A set node starts and ends in this one transaction.
	if n.Kind() == "set" && outcome.Status == harness.NodeCompleted {
		if err := n.emitStarted(ctx, tx); err != nil {
			return err
		}
	}
	outcome.ID, outcome.FinishedAt, outcome.Retries = n.name, store.Now(), n.launch.Retries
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
	// The launch is read behind the fence, so that no attempt can begin another try afterwards.
	var launch graphstate.Launch
	target := a.Supersede(graphstate.NodeStep(id))
	err := target.Update(ctx, func(tx *store.RunTx) (err error) {
		launch, err = store.OrZero(graphstate.LaunchRecord(id).Get(ctx, tx.Reader, a.Run.Key))
		return err
	})
	if err != nil {
		return err
	}
	child := a.Run.Key.Child(runid.TryName(id, launch.Retries))
	if err := finish.Withdraw(ctx, w, target, launch.CallID(a.Run, id), child, "its node was cancelled"); err != nil {
		return err
	}
	step.WakeQuestion(ctx, a)
	return a.Update(ctx, func(tx *store.RunTx) error { return graphstate.MarkCancelled(ctx, tx, id) })
}
