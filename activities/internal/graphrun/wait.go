package graphrun

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/toolcall"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file has the nodes that wait, for a time or for a person.

const (
	// A sleep is shown as one of the run's waits only if it is at least this long. Each that is
	// shown adds to the root's history, and many items of a for_each may wait briefly.
	shownSleep = time.Minute

	maxShownBytes = 256 << 10
)

// waitUntil returns nil if a time has come, and otherwise has the workflow sleep until then.
func (n *nodeRun) waitUntil(until time.Time) error {
	left := time.Until(until)
	// The workflow's timer decides when the time is up, in case this worker's clock is behind.
	if left <= 0 || n.attempt.Expired {
		return nil
	}
	wait := &wire.Wait{Sleeps: true, Timeout: left, Subject: "until " + until.UTC().Format(time.RFC3339)}
	if left >= shownSleep {
		wait.Request = wire.SleepName(n.callID())
	}
	return wait
}

func (n *nodeRun) sleep() (schedule.Outcome, error) {
	length := min(n.Sleep, cmp.Or(n.Timeout, n.Sleep))
	if err := n.waitUntil(n.launch.TryBegan().Add(time.Duration(length))); err != nil {
		return schedule.Outcome{}, err
	}
	if length < n.Sleep {
		return schedule.Outcome{}, n.timedOut()
	}
	return n.completedWith(nil, nil)
}

// awaitApproval asks a person, even in a run that approves all its calls, because the graph's
// author has asked for a person's judgement.
func (n *nodeRun) awaitApproval(ctx context.Context) (outcome schedule.Outcome, err error) {
	if n.env.Spec.Approve == approvals.AllowNone {
		return failedNode(harness.FailDenied, "the node needs a person, and this run asks nobody"), nil
	}
	request, err := n.approvalRequest(ctx)
	if err != nil {
		return outcome, err
	}
	answer, err := step.AwaitDecision(ctx, n.attempt, request)
	switch {
	case err != nil:
		return outcome, err
	case answer.Final:
		outcome = failedNode(harness.ReasonDenied, answer.By+" rejected it and stopped the run: "+cmp.Or(answer.Reason, "no reason was given"))
		outcome.Halt = true
		return outcome, nil
	case !answer.Approved && answer.By == step.ByBelay:
		return outcome, &failure{reason: harness.FailTimeout, Result: graph.Result{Error: answer.Reason}}
	}
	return completedNode(schedule.Patch(ctx, n.Node, n.seen, graph.Decision{Approved: answer.Approved, Comment: answer.Reason, By: answer.By}))
}

func (n *nodeRun) approvalRequest(ctx context.Context) (request harness.Request, _ error) {
	shown, err := schedule.Render(ctx, n.Approval.Show, n.seen)
	if err != nil {
		return request, err
	}
	shown = clip.Middle(shown, maxShownBytes)
	// The text stands in for a call's arguments, so that the request's hash covers it.
	hashed, err := json.Marshal(shown)
	if err != nil {
		return request, err
	}
	call := store.Call{ToolCall: model.ToolCall{ID: n.callID(), Name: n.ID, Arguments: hashed}}
	request = toolcall.NewApprovalRequest(n.env, n.attempt.Run, "req-"+call.ID, call)
	request.Arguments, request.Detail, request.Reason = nil, shown, "the graph asks for a person's decision"
	request.Summary = clip.Line(clip.Head(shown, 1024), 80)
	request.Approvers, request.NoSelfApproval = n.Approval.Approvers, n.Approval.NoSelfApproval
	if n.Timeout > 0 {
		request.ExpiresAt = n.launch.TryBegan().Add(time.Duration(n.Timeout))
	}
	return request, nil
}
