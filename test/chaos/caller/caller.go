// Package caller is a user's workflow that calls agents through belay.Execute. It runs on the
// workers of a chaos trial, and so is killed and frozen with them.
package caller

import (
	"errors"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/workflows"
)

// Failure says when the workflow's first attempt fails.
type Failure string

// The failures.
const (
	Never       Failure = "never"
	DuringACall Failure = "during a call"
	AtTheEnd    Failure = "at the end"
)

// Plan is the input of [Workflow].
type Plan struct {
	Requests []workflows.ExecuteRequest
	Fails    Failure
	// FailsAfter is how long the second call has lasted when the first attempt fails [DuringACall].
	FailsAfter time.Duration
}

// Result is the output of [Workflow].
type Result struct {
	Attempts int
	// RunIDs holds the run that each call returned.
	RunIDs []string
}

var errPlanned = errors.New("the first attempt fails as planned")

// Workflow makes the calls of a plan, one after another.
func Workflow(ctx workflow.Context, plan Plan) (Result, error) {
	info := workflow.GetInfo(ctx)
	result := Result{Attempts: int(info.Attempt)}
	if info.Attempt > 1 {
		plan.Fails = Never
	}
	for i, request := range plan.Requests {
		if plan.Fails == DuringACall && i == 1 {
			workflow.Go(ctx, func(ctx workflow.Context) { _, _ = workflows.Execute(ctx, info.TaskQueueName, request) })
			return result, errors.Join(errPlanned, workflow.Sleep(ctx, plan.FailsAfter))
		}
		executed, err := workflows.Execute(ctx, info.TaskQueueName, request)
		if err != nil {
			return result, err
		}
		result.RunIDs = append(result.RunIDs, executed.RunID)
	}
	if plan.Fails == AtTheEnd {
		return result, errPlanned
	}
	return result, nil
}
