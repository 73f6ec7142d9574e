package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
)

// startClocks starts the deadline and, in a root, the limit on active time.
func (r *Run) startClocks() {
	r.ticked = workflow.Now(r.ctx)
	if deadline := r.plan.Deadline; !deadline.IsZero() {
		workflow.Go(r.ctx, func(ctx workflow.Context) {
			if sleep(ctx, max(deadline.Sub(workflow.Now(ctx)), 0), "deadline") == nil {
				r.expire(harness.ReasonDeadlineExceeded, "the run reached its deadline")
			}
		})
	}
	if limit := r.plan.ActiveTimeout; limit > 0 && r.key.Depth() == 0 {
		workflow.Go(r.ctx, func(ctx workflow.Context) {
			for r.tick(ctx); r.state.Active < limit; r.tick(ctx) {
				if workflow.Await(ctx, func() bool { return len(r.awaited) == 0 }) != nil || sleep(ctx, limit-r.state.Active, "limit on active time") != nil {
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
	if len(e.awaited) == 0 && !e.ticked.IsZero() {
		e.state.Active += now.Sub(e.ticked)
	}
	e.ticked = now
}

// announce notes a wait for a person that begins or ends, and tells the root,
// which shows its children's requests and pauses its active clock for them.
func (r *Run) announce(waiting wire.Waiting) {
	r.noteWaiting(waiting)
	if r.key.Depth() > 0 {
		r.signal(r.key.Root(), wire.SignalWaiting, waiting)
	}
}

func (r *Run) noteWaiting(waiting wire.Waiting) {
	if waiting.Unanswered {
		r.expireUnanswered()
	}
	if waiting.Over {
		r.forgetWaiting(func(other wire.Waiting) bool { return other.Wait.Request == waiting.Wait.Request })
		return
	}
	r.tick(r.ctx)
	r.awaited = append(r.awaited, waiting)
	r.describe()
}

func (r *Run) forgetWaiting(over func(wire.Waiting) bool) {
	r.tick(r.ctx)
	r.awaited = slices.DeleteFunc(r.awaited, over)
	r.describe()
}

// signal tells another run of the tree. One that has finished need not know.
func (r *Run) signal(to runid.Key, name string, payload any) {
	calm := r.calm()
	_ = workflow.SignalExternalWorkflow(calm, string(to), "", name, payload).Get(calm, nil)
}

// expire cancels the run because a clock has run out.
func (e *execution) expire(reason, message string) {
	e.interrupt(&Ending{Status: harness.Cancelled, Reason: reason, Message: Literal(message)})
}

func (e *execution) expireUnanswered() {
	e.expire(harness.ReasonInputTimeout, fmt.Sprintf("nobody replied within %v", e.plan.InputTimeout))
}

// interrupt cancels the driver, and has the run end as given.
func (e *execution) interrupt(ending *Ending) {
	if e.interruption == nil {
		e.interruption = ending
	}
	e.cancel()
}
