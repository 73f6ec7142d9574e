package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
)

// startTimeouts starts the timers that cancel the run: one for its deadline and, in a
// root run, one for the limit on active time.
func (e *execution) startTimeouts(ctx workflow.Context) {
	e.activeUpdatedAt = workflow.Now(ctx)
	if deadline := e.state.Settings.Deadline; !deadline.IsZero() {
		workflow.Go(ctx, func(ctx workflow.Context) {
			if sleep(ctx, max(deadline.Sub(workflow.Now(ctx)), 0), "deadline") == nil {
				e.expire(harness.ReasonDeadlineExceeded, "the run reached its deadline")
			}
		})
	}
	if e.state.Settings.ActiveTimeout > 0 && e.key.Depth() == 0 {
		workflow.Go(ctx, e.enforceActiveTimeout)
	}
}

// enforceActiveTimeout sleeps for the active time that is left. If the run paused or
// waited for a person during that sleep, some time is still left, and it sleeps again.
func (e *execution) enforceActiveTimeout(ctx workflow.Context) {
	limit := e.state.Settings.ActiveTimeout
	for e.updateActiveTime(ctx); e.state.Active < limit; e.updateActiveTime(ctx) {
		if workflow.Await(ctx, func() bool { return len(e.openWaits) == 0 }) != nil || sleep(ctx, limit-e.state.Active, "limit on active time") != nil {
			return
		}
	}
	e.expire(harness.ReasonActiveTimeout, fmt.Sprintf("the run has worked for %v", limit))
}

// updateActiveTime adds the time since its last call to the active time, unless the
// run was paused or waiting for a person. It must be called before openWaits changes.
func (e *execution) updateActiveTime(ctx workflow.Context) {
	now := workflow.Now(ctx)
	if len(e.openWaits) == 0 && !e.activeUpdatedAt.IsZero() {
		e.state.Active += now.Sub(e.activeUpdatedAt)
	}
	e.activeUpdatedAt = now
}

// expire cancels the run because a timeout has expired.
func (e *execution) expire(reason, message string) {
	e.interrupt(&Ending{Status: harness.Cancelled, Reason: reason, Message: Literal(message)})
}

func (e *execution) expireUnanswered() {
	e.expire(harness.ReasonInputTimeout, fmt.Sprintf("nobody replied within %v", e.state.Settings.InputTimeout))
}

// interrupt cancels the driver. The run then ends as its first interruption says.
func (e *execution) interrupt(ending *Ending) {
	if e.interruption == nil {
		e.interruption = ending
	}
	e.cancelDriver()
}
