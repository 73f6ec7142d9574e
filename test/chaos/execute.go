package chaos

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/test/chaos/caller"
	"github.com/belay/belay/test/chaos/check"
	"github.com/belay/belay/test/chaos/settings"
	"github.com/belay/belay/workflows"
)

// addCaller has a workflow start the job through belay.Execute. Before and after that call, the
// workflow makes two equal calls for a graph that does nothing, which must give two runs.
func (p *plan) addCaller(fails caller.Failure) {
	job := workflows.ExecuteRequest{
		Harness: settings.PricedHarness, Input: p.request.Input, Approve: p.request.Approve, Grants: p.request.Grants, Budgets: p.request.Budgets,
	}
	idle := workflows.ExecuteRequest{
		Harness: settings.PricedHarness, Input: p.ID + "-idle", Graph: []byte(encode(graph.New("idle", graph.Set("set", "done", "true")))),
	}
	p.calls = caller.Plan{
		Requests: []workflows.ExecuteRequest{idle, job, idle}, Fails: fails, FailsAfter: time.Duration(p.random.Int64N(int64(time.Second))),
	}
	p.Caller = &check.Caller{ID: p.ID, Tasks: []string{idle.Input, job.Input, idle.Input}}
}

// startCaller starts a job's workflow, unless it has been started, and waits for the job's run.
func (t *trial) startCaller(ctx context.Context, p *plan) (*belay.Run, error) {
	_, err := t.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: p.Caller.ID, TaskQueue: belay.DefaultTaskQueue, WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 2, InitialInterval: pollInterval},
	}, caller.Workflow, p.calls)
	for err == nil && sleep(ctx, 5*pollInterval) {
		for found, err := range t.client.List(ctx, belay.ListOptions{Harness: settings.PricedHarness, Search: p.request.Input}) {
			if err != nil {
				return nil, err
			}
			p.ID = found.ID
			return t.client.Run(ctx, found.ID)
		}
	}
	return nil, errors.Join(err, ctx.Err())
}

// awaitCaller records what a job's workflow returns.
func (t *trial) awaitCaller(c *check.Caller) {
	ctx, cancel := context.WithTimeout(t.ctx, stuckTimeout)
	defer cancel()
	var result caller.Result
	t.retry(ctx, "wait for the workflow "+c.ID, func() error { return t.temporal.GetWorkflow(ctx, c.ID, "").Get(ctx, &result) })
	c.Attempts, c.RunIDs = result.Attempts, result.RunIDs
}
