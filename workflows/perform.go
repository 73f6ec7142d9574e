package workflows

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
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
	task := wire.StepInput[In]{Step: r.state.Step, Origin: workflow.GetInfo(r.ctx).OriginalRunID, In: in}
	options := workflow.ActivityOptions{
		StartToCloseTimeout: activityTimeout, HeartbeatTimeout: firstHeartbeatTimeout,
		WaitForCancellation: true, RetryPolicy: &outlast, Summary: fit(summary),
	}
	if r.plan != nil {
		options.HeartbeatTimeout = r.plan.HeartbeatTimeout
	}
	if r.state.Queue != "" && usesWorkspace(activity) {
		options = r.toHolder(options)
	}

	for pause := firstPause; r.ctx.Err() == nil; {
		var done wire.StepResult[Out]
		err := workflow.ExecuteActivity(workflow.WithActivityOptions(r.ctx, options), activity, task).Get(r.ctx, &done)
		r.tell(done.WakeUps)
		switch {
		case notTaken(err):
			task.Requeued++
			err = r.awaitHolder(options)
		case err != nil:
			return none, asEnding(err)
		case done.Wait == nil:
			return done.Out, nil
		case done.Wait.Queue != "":
			task.Requeued++
			r.state.Queue = done.Wait.Queue
			options = r.toHolder(options)
		default:
			task.Resume++
			task.Expired, err = r.waitOut(*done.Wait, &pause)
		}
		if err != nil {
			return none, err
		}
	}
	return none, r.ctx.Err()
}

// undertake performs a step that can leave a call, a request, a child or a
// reservation open. If it is cancelled and the run is not, that is withdrawn.
func undertake[Out, In any](r *Run, activity, summary string, in In, open wire.Cancelled) (Out, error) {
	open.Step = r.state.Step + 1
	out, err := perform[Out](r, activity, summary, in)
	if err != nil && r.ctx.Err() != nil && r.whole.Err() == nil {
		// It fails only if the run is ending, which withdraws everything.
		_, _ = perform[struct{}](&Run{ctx: r.calm(), execution: r.execution}, wire.Withdraw, summary, open)
	}
	return out, err
}

// waitOut waits for what an activity named. With nothing named, it sleeps for
// pause and doubles that.
func (r *Run) waitOut(wait wire.Wait, pause *time.Duration) (expired bool, err error) {
	switch {
	case wait.Request != "":
		return r.awaitPerson(wait)
	case wait.Child != "":
		r.execute(wait.Child)
	case wait.Slot != "":
		_, err = r.await(wait.Timeout, "turn under the admission limit", func() bool { return r.inbox.settled[wait.Slot] })
		delete(r.inbox.settled, wait.Slot)
	case wait.Provider != "":
		err = sleep(r.ctx, wait.Timeout, "rate limit of "+inert(wait.Provider))
	default:
		err = sleep(r.ctx, *pause, "pause before the step is tried again")
		*pause = min(2**pause, maxPause)
	}
	return false, err
}

func sleep(ctx workflow.Context, d time.Duration, summary string) error {
	return workflow.NewTimerWithOptions(ctx, d, workflow.TimerOptions{Summary: summary}).Get(ctx, nil)
}

func asEnding(err error) error {
	var outcome wire.Outcome
	if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && app.Type() == wire.EndingError && app.Details(&outcome) == nil {
		return asError(&outcome)
	}
	return err
}

// execute runs a child's workflow until it closes. How it ended is in the store.
func (r *Run) execute(child runid.Key) {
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
	// A child that was terminated could not take back its requests.
	r.forgetWaiting(func(w wire.Waiting) bool { return strings.HasPrefix(string(w.Run)+"/", string(child)+"/") })
}

// awaitPerson waits until a request is answered or has expired.
func (r *Run) awaitPerson(wait wire.Wait) (expired bool, err error) {
	turn, over := wire.WakeUpName(wait.Request), wire.Waiting{Run: r.key, Wait: wire.Wait{Request: wait.Request}, Over: true}
	r.announce(wire.Waiting{Run: r.key, Wait: wait})
	defer func() {
		r.announce(over)
		delete(r.inbox.settled, wait.Request)
		delete(r.inbox.settled, turn)
	}()

	timeout, question := wait.Timeout, wait.Kind == harness.QuestionRequest
	if question {
		timeout = r.plan.InputTimeout
	}
	answered := func() bool { return r.inbox.settled[wait.Request] }
	if wait.Queued {
		called, err := r.await(timeout, "turn of "+wait.Request, func() bool { return answered() || r.inbox.settled[turn] })
		if err != nil || !called || answered() {
			return false, err
		}
	}
	settled, err := r.await(timeout, fmt.Sprintf("time to answer %s (%s)", wait.Request, wait.Kind), answered)
	if over.Unanswered = err == nil && !settled && question; over.Unanswered {
		r.expireUnanswered()
		return true, r.ctx.Err()
	}
	return !settled, err
}

// await waits for a condition; with a timeout of zero, for ever.
func (r *Run) await(timeout time.Duration, summary string, condition func() bool) (met bool, err error) {
	if timeout == 0 {
		return true, workflow.Await(r.ctx, condition)
	}
	ctx, stopTimer := workflow.WithCancel(r.ctx)
	defer stopTimer()
	return workflow.AwaitWithOptions(ctx, workflow.AwaitOptions{Timeout: timeout, TimerOptions: workflow.TimerOptions{Summary: summary}}, condition)
}
