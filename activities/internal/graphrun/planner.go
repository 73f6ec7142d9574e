package graphrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/modelcall"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/toolcall"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/frames"
	"github.com/belay/belay/internal/graphs/planner"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// plannerAttempt is one try by a model at writing a plan. The model writes the plan as JSON
// objects called frames. A streaming planner's frames take effect as they arrive.
type plannerAttempt struct {
	graph.Planner
	env     *runenv.Env
	attempt *step.Attempt
	// number counts the planner's tries from 1.
	number int
	// accepted is as much of the plan as earlier tries have had accepted.
	accepted       planner.Plan
	admissionLimit int
}

// faultRecord holds what the planner is told about a try that was refused.
func faultRecord(number int) store.Record[string] {
	return store.Record[string](fmt.Sprint("graph/fault/", number))
}

// WritePlan is the activity that asks the planner for a plan. It reports whether to ask again.
func WritePlan(ctx context.Context, w *runenv.Worker, a *step.Attempt, number int) (again bool, err error) {
	env, err := w.Bind(ctx, a)
	if err != nil {
		return false, err
	}
	p, finished := &plannerAttempt{env: env, attempt: a, number: number}, false
	err = readState(ctx, env, a, func(s *graphstate.State) error {
		p.Planner, p.accepted, p.admissionLimit, finished = *s.Node.Plan, s.Plan, s.AdmissionLimit, s.Planned != nil
		return nil
	})
	if err != nil || finished {
		return false, err
	}
	if _, err := faultRecord(number).Get(ctx, a.Store.Reader, a.Run.Key); !errors.Is(err, store.ErrNotFound) {
		return true, err
	}

	reply, err := p.callModel(ctx)
	if err == nil {
		err = p.applyReply(ctx, reply)
	}
	fault, refused := errors.AsType[*graph.Error](err)
	switch {
	case err == nil:
		return false, p.finish(ctx, "", "")
	case !refused || ctx.Err() != nil:
		return false, err
	case fault.Reason == graph.ReasonPlanInterrupted:
		return false, p.finish(ctx, fault.Reason, fault.Err.Error())
	case number >= p.WithDefaults().MaxAttempts:
		return false, p.finish(ctx, graph.ReasonPlanInvalid, fmt.Sprintf("the planner's attempt %d of %d was refused: %v", number, number, fault.Err))
	}
	return true, a.Update(ctx, func(tx *store.RunTx) error {
		if err := tx.Warn(ctx, "the plan goes back to the planner: "+fault.Err.Error()); err != nil {
			return err
		}
		return faultRecord(number).Put(ctx, tx.Tx, a.Run.Key, fmt.Sprintf(
			"Your last answer was refused: %v\n\nIt began:\n%.4000s", fault.Err, reply.Message.Text()))
	})
}

// finish records that planning is over. It has failed if there is a reason.
func (p *plannerAttempt) finish(ctx context.Context, reason, message string) error {
	a := p.attempt
	return updateState(ctx, p.env, a, func(tx *store.RunTx, s *graphstate.State) error {
		// A call that a crash has cut short still holds its reservation and its slot.
		step.ChargeReservation(tx, a.Reservation(), nil)
		if err := tx.DropAdmissionSlots(ctx, a.Step); err != nil || s.Planned != nil {
			return err
		}
		return s.Append(ctx, tx, graphstate.LogEntry{Planned: &graphstate.PlannerResult{Reason: reason, Message: message}})
	})
}

// callModel calls the planner's model. Once a frame of its stream has taken effect, the call
// cannot be retried, because the model would write a different plan.
func (p *plannerAttempt) callModel(ctx context.Context) (model.Reply, error) {
	prompt, err := p.prompt(ctx)
	if err != nil {
		return model.Reply{}, err
	}
	answered, err := modelcall.IsAnswered(ctx, p.attempt, prompt.Part)
	if err == nil && !answered {
		err = p.failIfFrameApplied(ctx, "its worker stopped")
	}
	if err != nil {
		return model.Reply{}, err
	}
	reply, err := modelcall.CallOutsideConversation(ctx, p.env, p.attempt, prompt)
	var interrupted error
	switch {
	case err != nil && ctx.Err() == nil && !errors.Is(err, step.ErrSuperseded):
		interrupted = p.failIfFrameApplied(ctx, "the model's call failed")
	case err == nil && reply.Stop != model.Complete:
		interrupted = p.failIfFrameApplied(ctx, "the model's reply was cut off")
	}
	return reply, cmp.Or(interrupted, err)
}

func (p *plannerAttempt) prompt(ctx context.Context) (modelcall.Prompt, error) {
	text := "Goal:\n" + p.env.Spec.Task()
	if p.accepted.Version > 0 {
		encoded, _ := json.Marshal(p.accepted)
		text += "\n\nThis much of the plan was accepted, and may have started. Go on from it:\n" + string(encoded)
	}
	fault, err := store.OrZero(faultRecord(p.number-1).Get(ctx, p.attempt.Store.Reader, p.attempt.Run.Key))
	prompt := modelcall.Prompt{
		Part: "plan", Role: cmp.Or(p.Role, harness.MainRole), Purpose: model.ForControl, AdmissionLimit: p.admissionLimit,
		Instructions: planner.Instructions(p.Planner, toolsOf(p.env)), Text: strings.TrimSpace(text + "\n\n" + fault),
	}
	if p.Stream {
		// Frames are applied until the first fault. applyReply meets that fault again and reports it.
		stream, faulty := frames.Stream{Limit: graph.MaxPlanBytes}, false
		prompt.OnText = func(text string) {
			for _, frame := range stream.Add(text) {
				faulty = faulty || p.applyFrame(ctx, frame) != nil
			}
		}
	}
	return prompt, err
}

// frameAppliedRecord is set once a frame of this try has taken effect.
func (p *plannerAttempt) frameAppliedRecord() store.Record[bool] {
	return step.Record[bool](p.attempt, "framed")
}

// failIfFrameApplied returns the error of an interrupted plan if one of its frames has taken
// effect, and nil if the planner can still be asked again.
func (p *plannerAttempt) failIfFrameApplied(ctx context.Context, why string) error {
	applied, err := store.OrZero(p.frameAppliedRecord().Get(ctx, p.attempt.Store.Reader, p.attempt.Run.Key))
	if err != nil || !applied {
		return err
	}
	return &graph.Error{Reason: graph.ReasonPlanInterrupted,
		Err: fmt.Errorf("the planner's stream broke because %s; the steps that it had given were run, and their results are kept", why)}
}

func invalidPlan(format string, args ...any) error {
	return &graph.Error{Reason: graph.ReasonPlanInvalid, Err: fmt.Errorf(format, args...)}
}

// applyReply applies a whole reply. A frame that was applied as it arrived has no further effect.
func (p *plannerAttempt) applyReply(ctx context.Context, reply model.Reply) error {
	written, rest, splitErr := frames.Split(reply.Message.Text())
	if p.Stream {
		for _, frame := range written {
			if err := p.applyFrame(ctx, frame); err != nil {
				return err
			}
		}
	}
	switch {
	case splitErr != nil:
		return invalidPlan("it is not JSON: %w", splitErr)
	case rest != "" || reply.Stop != model.Complete:
		return invalidPlan("it ends before its JSON does")
	case len(written) == 0, len(written) > 1 && !p.Stream:
		return invalidPlan("it holds %d JSON objects, not one plan", len(written))
	case p.Stream:
		return nil
	}
	if p.Approve && p.accepted.Version == 0 {
		if err := p.obtainApproval(ctx, written[0]); err != nil {
			return err
		}
	}
	return p.applyFrame(ctx, written[0])
}

// obtainApproval checks a plan, and then asks a person to approve it.
func (p *plannerAttempt) obtainApproval(ctx context.Context, frame string) error {
	revision, err := graph.ParseRevision("plan", []byte(frame))
	if err == nil {
		_, _, err = planner.Plan{}.Apply(p.Planner, revision, toolsOf(p.env))
	}
	switch mode := p.env.Spec.Approve; {
	case err != nil || mode == approvals.AllowAll:
		return err
	case mode == approvals.AllowNone:
		return step.Stop(harness.ReasonDenied, "the plan needs approval, and this run asks nobody")
	}
	call := toolcall.New(p.attempt, "approval", "plan", json.RawMessage(frame))
	request := toolcall.NewApprovalRequest(p.env, p.attempt.Run, "req-"+call.ID, call)
	request.Summary, request.Reason = fmt.Sprintf("a plan of %d steps", len(revision.Steps)), "the plan must be approved before it runs"
	for _, s := range revision.Steps {
		request.Detail += fmt.Sprintf("%s: %s %s\n", s.ID, s.Use, s.Args)
	}
	decision, err := step.AwaitDecision(ctx, p.attempt, request)
	if err == nil && !decision.Approved {
		return step.Stop(harness.ReasonDenied, "the plan was denied: %s", cmp.Or(decision.Reason, "the user said no"))
	}
	return err
}

func (p *plannerAttempt) applyFrame(ctx context.Context, frame string) error {
	return updateState(ctx, p.env, p.attempt, func(tx *store.RunTx, s *graphstate.State) error {
		if s.Planned != nil {
			return step.ErrSuperseded
		}
		if err := applyRevision(ctx, p.env, tx, s, frame); err != nil {
			return err
		}
		return p.frameAppliedRecord().Put(ctx, tx.Tx, tx.Run.Key, true)
	})
}
