package workflows

import (
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/temporalui"
)

// Child is a subagent for [Run.RunChild]; see [harness.Task].
type Child struct {
	// Name is the last part of the child's run ID, and must be unique within the run.
	// By default, children are numbered.
	Name         string
	Harness      string
	Instructions string
	Prompt       []Text
	Grants       harness.Grants
}

// RunChild runs a subagent and returns its answer. If the child does not
// complete, the error is its [*Ending].
func (r *Run) RunChild(child Child) (Text, error) {
	key, err := runStep[runid.Key](r.ctx, r.exec, wire.StartChild, child.Name, wire.Child{
		Name: child.Name, Harness: child.Harness, Instructions: child.Instructions, Prompt: toWire(child.Prompt), Grants: child.Grants,
	})
	if err != nil {
		return Text{}, err
	}
	r.exec.runChildWorkflow(r.ctx, key)
	outcome, err := runCancellableStep[wire.Outcome](r.ctx, r.exec, wire.JoinChild, child.Name, key, wire.Cancelled{Child: key})
	if err == nil && outcome.Status != harness.Completed {
		err = asError(&outcome)
	}
	return Text(outcome.Text), err
}

// runChildWorkflow starts a child's workflow and waits until it closes. It ignores
// the workflow's result, because the next activity reads the outcome from the store.
func (e *execution) runChildWorkflow(ctx workflow.Context, child runid.Key) {
	if ctx.Err() != nil {
		return
	}
	summary, details := temporalui.Run(child, "", "") // They hold only IDs, so they suit a private run too.
	childCtx := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		StaticSummary:         summary,
		StaticDetails:         details,
		WorkflowID:            string(child),
		WorkflowTaskTimeout:   workflow.GetInfo(ctx).WorkflowTaskTimeout,
		WaitForCancellation:   true,
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
	})
	_ = workflow.ExecuteChildWorkflow(childCtx, wire.RunWorkflow, continueAsNewState{}).Get(childCtx, nil)
	// A child that was terminated had no chance to report that its waits are over.
	e.removeWaits(ctx, func(w wire.Waiting) bool { return strings.HasPrefix(string(w.Run)+"/", string(child)+"/") })
}
