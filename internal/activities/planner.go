package activities

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/frames"
	"github.com/belay/belay/internal/plan"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// faultRecord holds what the planner is told of an attempt that was refused.
func faultRecord(attempt int) store.Record[string] {
	return store.Record[string](fmt.Sprint("graph/fault/", attempt))
}

// drafting is one attempt of a planner's.
type drafting struct {
	*op
	graph.Planner
	attempt int
	plan    plan.Plan
}

func (o *op) planTool(name string) (harness.Tool, bool) {
	tool, ok := o.bound.Tool(name)
	return tool.Tool, ok
}

// writePlan asks the planner for the plan, and reports whether to ask again.
func (o *op) writePlan(ctx context.Context, attempt int) (again bool, err error) {
	d, over := &drafting{op: o, attempt: attempt}, false
	if err := o.withBoard(ctx, func(b *board) error {
		d.Planner, d.plan, o.slots, over = *b.Node.Plan, b.plan, b.Slots, b.planned != nil
		return nil
	}); err != nil || over {
		return false, err
	}
	if _, err := faultRecord(attempt).Get(ctx, o.store.Reader, o.run.Key); !errors.Is(err, store.ErrNotFound) {
		return true, err
	}

	reply, err := d.ask(ctx)
	if err == nil {
		err = d.take(ctx, reply)
	}
	breach, refused := errors.AsType[*graph.Error](err)
	switch {
	case err == nil:
		return false, d.close(ctx, planned{})
	case !refused || ctx.Err() != nil:
		return false, err
	case breach.Reason == graph.ReasonPlanInterrupted:
		return false, d.close(ctx, planned{breach.Reason, breach.Err.Error()})
	case attempt >= d.WithDefaults().MaxAttempts:
		return false, d.close(ctx, planned{graph.ReasonPlanInvalid, fmt.Sprintf("the planner's attempt %d of %d was refused: %v", attempt, attempt, breach.Err)})
	}
	return true, o.update(ctx, func(tx *store.RunTx) error {
		if err := tx.Warn(ctx, "the plan goes back to the planner: "+breach.Err.Error()); err != nil {
			return err
		}
		return faultRecord(attempt).Put(ctx, tx.Tx, o.run.Key, fmt.Sprintf(
			"Your last answer was refused: %v\n\nIt began:\n%.4000s", breach.Err, reply.Message.Text()))
	})
}

func (d *drafting) close(ctx context.Context, how planned) error {
	return d.onBoard(ctx, func(tx *store.RunTx, b *board) error {
		// A call that a crash cut short has left its reservation.
		d.forfeit(tx)
		if err := tx.DropTickets(ctx, d.step); err != nil || b.planned != nil {
			return err
		}
		return b.make(ctx, tx, move{Planned: &how})
	})
}

func (d *drafting) request(ctx context.Context) (model.Request, error) {
	text := "Goal:\n" + d.bound.spec.Task()
	if d.plan.Version > 0 {
		plan, _ := json.Marshal(d.plan)
		text += "\n\nThis much of the plan was accepted, and may have started. Go on from it:\n" + string(plan)
	}
	fault, err := store.OrZero(faultRecord(d.attempt-1).Get(ctx, d.store.Reader, d.run.Key))
	return prompt(plan.Instructions(d.Planner, d.planTool), strings.TrimSpace(text+"\n\n"+fault)), err
}

// ask calls the planner model. Once a frame of its stream has taken effect the
// call cannot be tried again, since the model would tell another story.
func (d *drafting) ask(ctx context.Context) (model.Reply, error) {
	req, err := d.request(ctx)
	if err != nil {
		return model.Reply{}, err
	}
	g := d.consultation("plan", cmp.Or(d.Role, harness.MainRole), model.ForControl, req)
	state, err := store.OrZero(d.modelRecord(g.part).Get(ctx, d.store.Reader, d.run.Key))
	if err != nil {
		return model.Reply{}, err
	}
	if !state.Done {
		if err := d.failIfFramed(ctx, "its worker stopped"); err != nil {
			return model.Reply{}, err
		}
	}
	if d.Stream {
		g.onText = d.listen(ctx)
	}
	state, err = d.generate(ctx, g)
	var interrupted error
	switch {
	case err != nil && ctx.Err() == nil && !errors.Is(err, errSuperseded):
		interrupted = d.failIfFramed(ctx, "the model's call failed")
	case err == nil && state.Stop != model.Complete:
		interrupted = d.failIfFramed(ctx, "the model's reply was cut off")
	}
	return model.Reply{Message: state.Reply, Stop: state.Stop}, cmp.Or(interrupted, err)
}

// framedRecord is set once a frame of this attempt's stream has taken effect.
func (d *drafting) framedRecord() store.Record[bool] { return stepRecord[bool](d.op, "framed") }

// failIfFramed returns the error of an interrupted plan if one of its frames has
// taken effect, and nil if the planner can still be asked again.
func (d *drafting) failIfFramed(ctx context.Context, why string) error {
	framed, err := store.OrZero(d.framedRecord().Get(ctx, d.store.Reader, d.run.Key))
	if err != nil || !framed {
		return err
	}
	return &graph.Error{Reason: graph.ReasonPlanInterrupted,
		Err: fmt.Errorf("the planner's stream broke because %s; the steps that it had given were run, and their results are kept", why)}
}

// listen applies frames as they arrive. It stops at the first fault, which take
// meets again in the whole reply.
func (d *drafting) listen(ctx context.Context) func(string) {
	stream, stopped := frames.Stream{Limit: graph.MaxPlanBytes}, false
	return func(text string) {
		for _, frame := range stream.Add(text) {
			stopped = stopped || d.apply(ctx, frame) != nil
		}
	}
}

func invalidPlan(format string, args ...any) error {
	return &graph.Error{Reason: graph.ReasonPlanInvalid, Err: fmt.Errorf(format, args...)}
}

// take applies a whole reply. Frames that were applied as they came do nothing.
func (d *drafting) take(ctx context.Context, reply model.Reply) error {
	written, rest, err := frames.Split(reply.Message.Text())
	for i := 0; d.Stream && i < len(written); i++ {
		if err := d.apply(ctx, written[i]); err != nil {
			return err
		}
	}
	switch {
	case err != nil:
		return invalidPlan("it is not JSON: %w", err)
	case rest != "" || reply.Stop != model.Complete:
		return invalidPlan("it ends before its JSON does")
	case len(written) == 0, len(written) > 1 && !d.Stream:
		return invalidPlan("it holds %d JSON objects, not one plan", len(written))
	case d.Stream:
		return nil
	}
	if d.Approve && d.plan.Version == 0 {
		if err := d.approve(ctx, written[0]); err != nil {
			return err
		}
	}
	return d.apply(ctx, written[0])
}

// approve asks a person about a plan that is valid.
func (d *drafting) approve(ctx context.Context, frame string) error {
	revision, err := graph.ParseRevision("plan", []byte(frame))
	if err == nil {
		_, _, err = plan.Plan{}.Apply(d.Planner, revision, d.planTool)
	}
	switch mode := d.bound.spec.Approve; {
	case err != nil || mode == approvals.AllowAll:
		return err
	case mode == approvals.AllowNone:
		return stop(harness.ReasonDenied, "the plan needs approval, and this run asks nobody")
	}
	call := d.newCall("approval", "plan", json.RawMessage(frame))
	request := d.newRequest("req-"+call.ID, harness.ApprovalRequest, call)
	request.Summary, request.Reason = fmt.Sprintf("a plan of %d steps", len(revision.Steps)), "the plan must be approved before it runs"
	for _, step := range revision.Steps {
		request.Detail += fmt.Sprintf("%s: %s %s\n", step.ID, step.Use, step.Args)
	}
	request.ExpiresAt = request.CreatedAt.Add(cmp.Or(d.bound.spec.ApprovalTimeout, defaultApprovalTimeout))
	decision, err := d.await(ctx, request)
	if err == nil && !decision.Approved {
		return stop(harness.ReasonDenied, "the plan was denied: %s", cmp.Or(decision.Reason, "the user said no"))
	}
	return err
}

func (d *drafting) apply(ctx context.Context, frame string) error {
	return d.onBoard(ctx, func(tx *store.RunTx, b *board) error {
		if b.planned != nil {
			return errSuperseded
		}
		if err := d.revise(ctx, tx, b, frame); err != nil {
			return err
		}
		return d.framedRecord().Put(ctx, tx.Tx, d.run.Key, true)
	})
}

// revise applies a revision to a plan, unless it has been. A refusal writes nothing.
func (o *op) revise(ctx context.Context, tx *store.RunTx, b *board, text string) error {
	revision, err := graph.ParseRevision("plan", []byte(text))
	if err != nil {
		return err
	}
	encoded, _ := json.Marshal(revision)
	change := revised{Hash: fmt.Sprintf("%x", sha256.Sum256(canonical(encoded)))}
	if b.applied[change.Hash] {
		return nil
	}
	if change.Plan, change.Graph, err = b.plan.Apply(*b.Node.Plan, revision, o.planTool); err != nil {
		return err
	}
	if _, err := b.progress.Revise(change.Graph, store.Now()); err != nil {
		return err
	}
	if err := expand(ctx, tx, len(revision.Steps)); err != nil {
		return err
	}
	event := harness.PlanRevision{Version: change.Plan.Version}
	for _, step := range change.Plan.Steps {
		event.Steps = append(event.Steps, step.ID)
	}
	if err := tx.Emit(ctx, harness.PlanRevised, event); err != nil {
		return err
	}
	if err := store.GraphRecord.Put(ctx, tx.Tx, o.run.Key, change.Graph); err != nil {
		return err
	}
	return b.make(ctx, tx, move{Revised: &change})
}

// revise takes a revision that came as a signal. It reads a board of its own,
// since the worker's may be lent to an activity that waits for this transaction.
func (r *reception) revise(ctx context.Context) error {
	b, err := store.OrZero(loadBoard(ctx, r.Reader, *r.Run))
	switch {
	case err != nil:
		return err
	case b == nil || b.plan.Version == 0:
		return reject(harness.RejectNotPending, "no plan has been accepted yet")
	case b.sealed:
		return reject(harness.RejectRunFinished, "the plan has finished")
	}
	err = r.op.revise(ctx, r.RunTx, b, r.input.Text)
	if breach, refused := errors.AsType[*graph.Error](err); refused {
		return reject(breach.Reason, "%v", breach.Err)
	} else if err != nil {
		return err
	}
	r.settled = &wire.Settled{Request: wire.Revised, Owner: r.Run.Key}
	return r.PutInput(ctx, harness.InputApplied, r.input)
}
