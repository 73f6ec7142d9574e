package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
)

// startClocks starts the deadline and, in a root, the limit on active time.
func (r *Run) startClocks() {
	r.ticked = workflow.Now(r.ctx)
	if deadline := r.plan.Deadline; !deadline.IsZero() {
		workflow.Go(r.ctx, func(ctx workflow.Context) {
			if workflow.Sleep(ctx, max(deadline.Sub(workflow.Now(ctx)), 0)) == nil {
				r.expire(harness.ReasonDeadlineExceeded, "the run reached its deadline")
			}
		})
	}
	if limit := r.plan.ActiveTimeout; limit > 0 && r.key.Depth() == 0 {
		workflow.Go(r.ctx, func(ctx workflow.Context) {
			for r.tick(ctx); r.state.Active < limit; r.tick(ctx) {
				if workflow.Await(ctx, func() bool { return r.waiting <= 0 }) != nil || workflow.Sleep(ctx, limit-r.state.Active) != nil {
					return
				}
			}
			r.expire(harness.ReasonActiveTimeout, fmt.Sprintf("the run has worked for %v", limit))
		})
	}
}

// tick brings the active time up to date.
func (e *execution) tick(ctx workflow.Context) {
	now := workflow.Now(ctx)
	if e.waiting <= 0 && !e.ticked.IsZero() {
		e.state.Active += now.Sub(e.ticked)
	}
	e.ticked = now
}

// noteWaiting counts a wait for a person that begins or ends. The root's active
// clock pauses for its children's too.
func (r *Run) noteWaiting(change int) {
	r.tick(r.ctx)
	r.waiting += change
	r.describe()
	if r.key.Depth() > 0 && r.plan.ActiveTimeout > 0 {
		r.signal(r.key.Root(), wire.SignalWaiting, change)
	}
}

// signal tells another run of the tree. One that has finished need not know.
func (r *Run) signal(to wire.Key, name string, payload any) {
	calm, _ := workflow.NewDisconnectedContext(r.ctx)
	_ = workflow.SignalExternalWorkflow(calm, string(to), "", name, payload).Get(calm, nil)
}

// expire cancels the run because a clock has run out.
func (e *execution) expire(reason, message string) {
	e.interrupt(&Ending{Status: harness.Cancelled, Reason: reason, Message: Literal(message)})
}

// interrupt cancels the driver, and has the run end as given.
func (e *execution) interrupt(ending *Ending) {
	if e.interruption == nil {
		e.interruption = ending
	}
	e.cancel()
}
