package workflows

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
)

const (
	// firstHeartbeatTimeout holds until the worker has told the run its own.
	firstHeartbeatTimeout = 6 * time.Second
	// Heartbeats, and the limits of models and tools, bound an activity. Temporal
	// wants this one set all the same.
	activityTimeout = 7 * 24 * time.Hour

	firstPause = 25 * time.Millisecond
	maxPause   = 10 * time.Second
)

// An activity fails only if its worker or the store does, which is worth
// outlasting. It reports the run's own failures as endings.
var outlast = temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 10 * time.Second}

// perform takes one step: it schedules an activity, and again after each thing
// that the activity says to wait for.
func perform[Out, In any](r *Run, activity, summary string, in In) (none Out, err error) {
	r.state.Step++
	task := wire.Task[In]{Step: r.state.Step, Origin: workflow.GetInfo(r.ctx).OriginalRunID, In: in}
	options := workflow.ActivityOptions{
		StartToCloseTimeout: activityTimeout, HeartbeatTimeout: firstHeartbeatTimeout,
		WaitForCancellation: true, RetryPolicy: &outlast, Summary: summary,
	}
	if r.plan != nil {
		options.HeartbeatTimeout = r.plan.HeartbeatTimeout
	}
	ctx := workflow.WithActivityOptions(r.ctx, options)

	for pause := firstPause; ctx.Err() == nil; task.Resume++ {
		var done wire.Done[Out]
		if err := workflow.ExecuteActivity(ctx, activity, task).Get(ctx, &done); err != nil {
			return none, asEnding(err)
		}
		task.Expired = false
		switch wait := done.Wait; {
		case wait == nil:
			return done.Out, nil
		case wait.Request != "":
			task.Expired, err = r.awaitPerson(wait)
		case wait.Child != "":
			r.execute(wait.Child)
		default:
			err = workflow.Sleep(ctx, pause)
			pause = min(2*pause, maxPause)
		}
		if err != nil {
			return none, err
		}
	}
	return none, ctx.Err()
}

func asEnding(err error) error {
	var outcome wire.Outcome
	if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && app.Type() == wire.EndingError && app.Details(&outcome) == nil {
		return asError(&outcome)
	}
	return err
}

// execute runs a child's workflow until it closes. How it ended is in the store.
func (r *Run) execute(child wire.Key) {
	if r.ctx.Err() != nil {
		return
	}
	ctx := workflow.WithChildOptions(r.ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            string(child),
		WorkflowTaskTimeout:   workflow.GetInfo(r.ctx).WorkflowTaskTimeout,
		WaitForCancellation:   true,
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
	})
	_ = workflow.ExecuteChildWorkflow(ctx, wire.RunWorkflow, carried{}).Get(ctx, nil)
}

// awaitPerson waits until a request is answered or has expired.
func (r *Run) awaitPerson(wait *wire.Wait) (expired bool, err error) {
	r.awaited = append(r.awaited, wait)
	r.noteWaiting(+1)
	defer func() {
		r.awaited = slices.DeleteFunc(r.awaited, func(other *wire.Wait) bool { return other == wait })
		r.noteWaiting(-1)
		delete(r.inbox.settled, wait.Request)
	}()

	timeout := wait.Timeout
	if wait.Kind == harness.QuestionRequest {
		timeout = r.plan.InputTimeout
	}
	settled, err := r.await(timeout, func() bool { return r.inbox.settled[wait.Request] })
	if err == nil && !settled && wait.Kind == harness.QuestionRequest {
		r.expire(harness.ReasonInputTimeout, fmt.Sprintf("nobody replied within %v", timeout))
		return true, r.ctx.Err()
	}
	return !settled, err
}

// await waits for a condition; with a timeout of zero, for ever.
func (r *Run) await(timeout time.Duration, condition func() bool) (met bool, err error) {
	if timeout == 0 {
		return true, workflow.Await(r.ctx, condition)
	}
	ctx, stopTimer := workflow.WithCancel(r.ctx)
	defer stopTimer()
	return workflow.AwaitWithTimeout(ctx, timeout, condition)
}

// describe tells the Temporal UI what the run waits for, and how to answer.
func (r *Run) describe() {
	var details strings.Builder
	for _, wait := range r.awaited {
		signal, payload := wire.SignalApproval, `{"request_id": %q, "approved": true}`
		switch wait.Kind {
		case harness.QuestionRequest:
			signal, payload = wire.SignalReply, `{"request_id": %q, "text": "…"}`
		case harness.EffectRequest:
			signal, payload = wire.SignalResolve, `{"effect_id": %q, "as": "happened"}`
		}
		fmt.Fprintf(&details, "Waiting for a person (%s). Send the signal `%s` with:\n\n```json\n"+payload+"\n```\n\n", wait.Kind, signal, wait.Request)
	}
	workflow.SetCurrentDetails(r.ctx, details.String())
}
