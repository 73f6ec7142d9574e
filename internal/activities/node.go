package activities

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/schedule"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// launch says that a node or a pass has begun: its call or its child is stored.
type launch struct {
	Ticket ticket    `json:"ticket"`
	At     time.Time `json:"at"`
}

func launchRecord(id string) store.Record[launch] { return store.Record[launch]("graph/launch/" + id) }

// nodeRun is one attempt at a node.
type nodeRun struct {
	*op
	graph.Node
	scope string
	// seen is the state as the node sees it.
	seen   graph.State
	launch launch
}

// forNode returns an op whose step is the node, so that the IDs of its call and
// its ticket follow from the node's.
func (o *op) forNode(id string) *op { return o.forStep("node/" + id) }

// runNode takes a node as far as it can go, and stores how it ended.
func (o *op) runNode(ctx context.Context, id string) (harness.NodeStatus, error) {
	if ended, err := outcomeRecord(id).Get(ctx, o.store.Reader, o.run.Key); !errors.Is(err, store.ErrNotFound) {
		return ended.Status, err
	}
	o.step = o.forNode(id).step
	n := &nodeRun{op: o}
	var conflict error
	if err := o.withBoard(ctx, func(b *board) error {
		n.seen, conflict = b.progress.View(id, b.entry)
		n.Node, _ = b.progress.Node(id)
		n.scope, o.slots = b.Scope, b.Slots
		return nil
	}); err != nil {
		return "", err
	}

	ended, err := schedule.Outcome{}, conflict
	if err == nil {
		ended, err = n.work(ctx)
	}
	if breach, ok := errors.AsType[*graph.Error](err); ok && ctx.Err() == nil {
		ended = failedNode(breach.Reason, breach.Err.Error())
	} else if err != nil {
		return "", err
	}
	return ended.Status, o.update(ctx, func(tx *store.RunTx) error { return n.conclude(ctx, tx, ended) })
}

func completedNode(patch graph.State, err error) (schedule.Outcome, error) {
	return schedule.Outcome{NodeReport: harness.NodeReport{Status: harness.NodeCompleted}, Patch: patch}, err
}

func failedNode(reason, message string) schedule.Outcome {
	return schedule.Outcome{NodeReport: harness.NodeReport{Status: harness.NodeFailed, Reason: reason, Error: fail(reason, "%s", message).message}}
}

func (n *nodeRun) work(ctx context.Context) (ended schedule.Outcome, err error) {
	if n.launch, err = launchRecord(n.ID).Get(ctx, n.store.Reader, n.run.Key); errors.Is(err, store.ErrNotFound) {
		n.launch = launch{Ticket: n.ticket, At: store.Now()}
		holds, err := schedule.Holds(ctx, n.When, n.seen)
		switch {
		case err != nil || !holds:
			ended.Status, ended.Reason = harness.NodeSkipped, graph.ReasonConditionFalse
			return ended, err
		case n.Kind() == "set":
			return completedNode(schedule.Patch(ctx, n.Node, n.seen, graph.Result{}))
		}
		if err := n.start(ctx); err != nil {
			return ended, err
		}
	} else if err != nil {
		return ended, err
	}
	if n.Tool != "" || n.Function != "" {
		return n.call(ctx)
	}
	return n.join(ctx)
}

// start stores the node's call or child. Doing so together with its launch lets
// closeNode find whatever an attempt has begun.
func (n *nodeRun) start(ctx context.Context) error {
	prepare := n.prepareChild
	if n.Tool != "" || n.Function != "" {
		prepare = n.prepareCall
	}
	put, err := prepare(ctx)
	if err != nil {
		return err
	}
	return n.update(ctx, func(tx *store.RunTx) error {
		_, ended := outcomeRecord(n.ID).Get(ctx, tx.Reader, n.run.Key)
		_, begun := launchRecord(n.ID).Get(ctx, tx.Reader, n.run.Key)
		if !errors.Is(ended, store.ErrNotFound) || !errors.Is(begun, store.ErrNotFound) {
			return errSuperseded
		}
		if err := n.announce(ctx, tx); err != nil {
			return err
		}
		if err := put(tx); err != nil {
			return err
		}
		return launchRecord(n.ID).Put(ctx, tx.Tx, n.run.Key, n.launch)
	})
}

func (n *nodeRun) announce(ctx context.Context, tx *store.RunTx) error {
	return tx.Emit(ctx, harness.NodeStarted, harness.NodeReport{ID: n.ID, Kind: n.Kind(), Status: harness.NodeRunning, StartedAt: n.launch.At})
}

// conclude stores the node's outcome, unless it has one.
func (n *nodeRun) conclude(ctx context.Context, tx *store.RunTx, ended schedule.Outcome) error {
	if _, err := outcomeRecord(n.ID).Get(ctx, tx.Reader, n.run.Key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if n.Kind() == "set" && ended.Status == harness.NodeCompleted {
		if err := n.announce(ctx, tx); err != nil {
			return err
		}
	}
	if ended.ID, ended.FinishedAt = n.ID, store.Now(); ended.Status != harness.NodeSkipped {
		ended.StartedAt = n.launch.At
	}
	packed, err := tx.PackState(ctx, ended.Patch)
	if err != nil {
		return err
	}
	return outcomeRecord(n.ID).Put(ctx, tx.Tx, n.run.Key, outcome{ended, packed})
}

func (n *nodeRun) functionName() string {
	return fmt.Sprintf("workflow:%s/%s/%s", n.scope, n.ID, n.Function)
}

func (n *nodeRun) prepareCall(ctx context.Context) (func(*store.RunTx) error, error) {
	args, err := schedule.Arguments(ctx, n.Node, n.seen)
	call := n.newCall("call", n.Tool, args)
	if n.Function != "" {
		call.Name = n.functionName()
	}
	return func(tx *store.RunTx) error { return tx.PutCall(ctx, call) }, err
}

// call dispatches the node's tool or function.
func (n *nodeRun) call(ctx context.Context) (schedule.Outcome, error) {
	if function, ok := n.config.Functions[n.Function]; ok {
		n.function = n.asTool(function)
	}
	var draft store.Call
	draft.ID = n.mint("call")
	call, err := n.dispatch(ctx, draft)
	if err != nil {
		return schedule.Outcome{}, err
	}

	out := call.Output
	result := graph.Result{OK: out.Failure == nil, Text: out.Text, ExitCode: out.ExitCode}
	if failure, final := out.Failure, call.Result.Ending; failure != nil {
		result.Error = failure.Message
		if !n.AllowFailure || !call.Started || final != nil || failure.Kind == harness.FailUnknown {
			ended := failedNode(failure.Kind, failure.Message)
			if ended.Halt = final != nil; ended.Halt {
				ended.Reason = final.Reason
			}
			return ended, nil
		}
	}
	if json.Valid([]byte(out.Text)) {
		result.Output = json.RawMessage(out.Text)
	}
	if n.Function == "" {
		return completedNode(schedule.Patch(ctx, n.Node, n.seen, result))
	}
	var patch graph.State
	if out.Text != outputLost && json.Unmarshal(result.Output, &patch) != nil {
		return failedNode(harness.FailTool, "middleware changed the function's patch into something that is not a JSON object"), nil
	}
	return completedNode(patch, nil)
}

// asTool lets a function take the path of every tool. Its output is its patch.
func (n *nodeRun) asTool(function graph.Function) *harness.Tool {
	return &harness.Tool{
		Name: n.functionName(), Class: function.Class, Repeatable: function.Repeatable,
		Run: func(ctx context.Context, _ json.RawMessage) (harness.Output, error) {
			patch, err := function.Run(ctx, copyOf(n.seen))
			if err != nil {
				return harness.Output{}, err
			}
			text, err := json.Marshal(patch)
			if len(text) > harness.MaxArtifactBytes {
				err = fmt.Errorf("the patch is %d bytes; the limit is %d", len(text), harness.MaxArtifactBytes)
			}
			return harness.Output{Text: string(text)}, err
		},
	}
}

// copyOf keeps host code from changing the values that the board shares.
func copyOf(state graph.State) graph.State {
	copied := make(graph.State, len(state))
	for key, value := range state {
		copied[key] = append(json.RawMessage(nil), value...)
	}
	return copied
}

// closeNode ends a node whose work was cancelled before it stored an outcome,
// leaving no call, request, child or ticket of it open.
func (o *op) closeNode(ctx context.Context, id string) error {
	if _, err := outcomeRecord(id).Get(ctx, o.store.Reader, o.run.Key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if err := o.bind(ctx); err != nil {
		return err
	}
	n := o.forNode(id)
	if err := n.withdraw(ctx, n.mint("call"), o.run.Key.Child(id), "its node was cancelled"); err != nil {
		return err
	}
	o.callQuestion(ctx)
	return o.update(ctx, func(tx *store.RunTx) error { return markCancelled(ctx, tx, id) })
}

// markCancelled gives a node its outcome, unless it has one.
func markCancelled(ctx context.Context, tx *store.RunTx, id string) error {
	if _, err := outcomeRecord(id).Get(ctx, tx.Reader, tx.Run.Key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	begun, err := store.OrZero(launchRecord(id).Get(ctx, tx.Reader, tx.Run.Key))
	if err != nil {
		return err
	}
	return outcomeRecord(id).Put(ctx, tx.Tx, tx.Run.Key, outcome{Outcome: schedule.Outcome{NodeReport: harness.NodeReport{
		ID: id, Status: harness.NodeCancelled, Reason: harness.ReasonCancelled, Error: "the graph ended first",
		StartedAt: begun.At, FinishedAt: store.Now(),
	}}})
}

// awaitChild has the workflow run a child that was stored at a launch, and then
// returns its result.
func (o *op) awaitChild(ctx context.Context, name string, begun launch) (result harness.Result, err error) {
	child := o.run.Key.Child(name)
	if o.ticket.Resume <= begun.Ticket.Resume {
		return result, &wire.Wait{Child: child}
	}
	err = o.update(ctx, func(tx *store.RunTx) (err error) {
		result, err = o.childResult(ctx, tx, child)
		return err
	})
	return result, err
}
