package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/schedule"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// maxKeyBytes is the longest workflow ID that Temporal's SQL stores take.
const maxKeyBytes = 255

func unfit(format string, args ...any) error {
	return &graph.Error{Reason: harness.ReasonInvalidRequest, Err: fmt.Errorf(format, args...)}
}

func (n *nodeRun) prepareChild(ctx context.Context) (func(*store.RunTx) error, error) {
	if n.Agent != nil {
		spec, err := n.agentSpec(ctx)
		return func(tx *store.RunTx) error { return n.createChild(ctx, tx, n.ID, spec) }, err
	}
	body, _ := n.Body()
	j := job{Node: n.Node, Scope: cmp.Or(body.Name, n.scope+"/"+n.ID), Slots: n.slots}
	driver, task, seen := wire.GraphDriver, n.Kind()+" "+n.ID, n.seen
	var err error
	switch {
	case n.Repeat != nil:
		driver = wire.RepeatDriver
	case n.Plan != nil:
		driver, seen = wire.PlanDriver, nil
		task, err = schedule.Render(ctx, n.Plan.Goal, n.seen)
	}
	return func(tx *store.RunTx) error { return n.createJob(ctx, tx, n.ID, driver, task, j, seen) }, err
}

func (n *nodeRun) agentSpec(ctx context.Context) (store.Spec, error) {
	agent := n.Agent
	text, err := schedule.Render(ctx, agent.Prompt, n.seen)
	if err != nil {
		return store.Spec{}, err
	}
	spec, err := n.childSpec(harness.Task{Prompt: text, Harness: agent.Harness, Instructions: agent.Instructions, Grants: agent.Grants})
	if err != nil {
		return spec, unfit("%w", err)
	}
	spec.OutputSchema = agent.OutputSchema
	return spec, nil
}

func (o *op) createChild(ctx context.Context, tx *store.RunTx, name string, spec store.Spec) error {
	if key := o.run.Key.Child(name); len(key) > maxKeyBytes {
		return unfit("the workflow ID %s is over %d bytes: shorten the IDs in it", key, maxKeyBytes)
	}
	spec.AdmissionLimit = cmp.Or(spec.AdmissionLimit, o.slots)
	_, err := tx.CreateChild(ctx, name, spec)
	return err
}

// createJob stores a child that works on a part of the graph with this run's
// definition. It is no subagent, and so leaves the limit on their depth as it is.
func (o *op) createJob(ctx context.Context, tx *store.RunTx, name, driver, task string, j job, seen graph.State) error {
	spec := o.bound.spec.Inherited()
	spec.Driver, spec.Input = harness.Driver{Name: driver}, model.NewMessage(model.User, task).Parts
	if err := o.createChild(ctx, tx, name, spec); err != nil {
		return err
	}
	return putJob(ctx, tx, o.run.Key.Child(name), j, seen)
}

// join waits for the node's child, and makes its result the node's.
func (n *nodeRun) join(ctx context.Context) (schedule.Outcome, error) {
	result, err := n.awaitChild(ctx, n.ID, n.launch)
	switch {
	case err != nil:
		return schedule.Outcome{}, err
	case result.Status != harness.Completed:
		ended := failedNode(result.Reason, result.Error)
		ended.Halt = result.Status == harness.Stopped && result.Reason == harness.ReasonDenied
		return ended, nil
	case n.Agent != nil || n.Plan != nil:
		return completedNode(schedule.Patch(ctx, n.Node, n.seen, graph.Result{OK: true, Text: result.Text, Output: result.Output}))
	}
	return completedNode(n.loadPatch(ctx, patchRecord, n.run.Key.Child(n.ID)))
}

// passRecord holds all that a repeat has written by the end of a pass.
func passRecord(pass int) store.Record[store.State] {
	return store.Record[store.State](fmt.Sprint("graph/pass/", pass))
}

// runPass tests a repeat's condition and, if it holds, runs the body as a child
// that is named by the number of the pass. It reports whether it did.
func (o *op) runPass(ctx context.Context, pass int) (ran bool, err error) {
	var (
		j     job
		entry graph.State
	)
	if err := o.withBoard(ctx, func(b *board) error { j, entry, o.slots = b.job, b.entry, b.Slots; return nil }); err != nil {
		return false, err
	}
	written, err := store.OrZero(o.loadPatch(ctx, passRecord(pass-1), o.run.Key))
	if err != nil {
		return false, err
	}
	name := strconv.Itoa(pass)
	begun, err := launchRecord(name).Get(ctx, o.store.Reader, o.run.Key)
	if errors.Is(err, store.ErrNotFound) {
		state := entry.With(written)
		holds, err := schedule.Holds(ctx, j.Node.Repeat.While, state)
		if err == nil && !holds {
			return false, o.update(ctx, func(tx *store.RunTx) error { return putPatch(ctx, tx, patchRecord, written) })
		}
		if begun = (launch{Ticket: o.ticket, At: store.Now()}); err == nil {
			err = o.startPass(ctx, j, pass, state, begun)
		}
		if err != nil {
			return false, broken(err)
		}
	} else if err != nil {
		return false, err
	}

	result, err := o.awaitChild(ctx, name, begun)
	if err != nil {
		return false, err
	}
	if result.Status != harness.Completed {
		end := fail(result.Reason, "pass %d: %s", pass, result.Error)
		end.status = result.Status
		return false, end
	}
	patch, err := o.loadPatch(ctx, patchRecord, o.run.Key.Child(name))
	if err != nil {
		return false, err
	}
	return true, o.update(ctx, func(tx *store.RunTx) error { return putPatch(ctx, tx, passRecord(pass), written.With(patch)) })
}

func (o *op) startPass(ctx context.Context, j job, pass int, state graph.State, begun launch) (err error) {
	repeat, name := j.Node.Repeat, strconv.Itoa(pass)
	if pass > repeat.MaxIterations {
		return fail(graph.ReasonIterationLimit, "%q is still true after the last of its %d passes", repeat.While, repeat.MaxIterations)
	}
	body := graph.Graph(repeat.Pass)
	if repeat.Build != "" {
		if body, err = o.buildPass(ctx, repeat.Build, state); err != nil {
			return err
		}
	}
	task := fmt.Sprintf("pass %d of %s", pass, j.Node.ID)
	j.Node = graph.Node{ID: name, Graph: &body}
	return o.update(ctx, func(tx *store.RunTx) error {
		if _, err := launchRecord(name).Get(ctx, tx.Reader, o.run.Key); !errors.Is(err, store.ErrNotFound) {
			return errors.Join(err, errSuperseded)
		}
		if err := o.createJob(ctx, tx, name, wire.GraphDriver, task, j, state); err != nil {
			return err
		}
		return launchRecord(name).Put(ctx, tx.Tx, o.run.Key, begun)
	})
}

func (o *op) buildPass(ctx context.Context, builder string, state graph.State) (graph.Graph, error) {
	if err := has("builder", o.config.Builders, builder); err != nil {
		return graph.Graph{}, invalid("%v", err)
	}
	body, err := o.config.Builders[builder](ctx, copyOf(state))
	if err != nil {
		return body, hostError("the builder "+builder, err)
	}
	return body, body.Check(o.provides)
}
