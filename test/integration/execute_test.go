package integration

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

// scriptedRig returns a rig whose harness "test" has some abilities, and whose model plays a script.
func scriptedRig(t *testing.T, abilities []harness.Ability, replies ...script.Reply) *temporaltest.Rig {
	def := harness.Definition{ID: "test", Abilities: abilities, Models: map[string]harness.Model{harness.MainRole: {Name: temporaltest.Scripted}}}
	return temporaltest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{def}, Providers: temporaltest.Script(belaytest.Script(replies...))})
}

// teamQueue is the task queue of a worker that knows nothing of Belay.
func teamQueue(r *temporaltest.Rig) string { return r.Tenant + "-team" }

func startTeam(t *testing.T, r *temporaltest.Rig, register func(worker.Worker)) {
	w := worker.New(r.Temporal, teamQueue(r), worker.Options{})
	register(w)
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
}

// startParent runs a function as a team's workflow, which has two attempts.
func startParent(t *testing.T, r *temporaltest.Rig, parent func(workflow.Context) ([]string, error)) client.WorkflowRun {
	startTeam(t, r, func(w worker.Worker) { w.RegisterWorkflowWithOptions(parent, workflow.RegisterOptions{Name: "Parent"}) })
	retries := &temporal.RetryPolicy{MaximumAttempts: 2, InitialInterval: 100 * time.Millisecond}
	run, err := r.Temporal.ExecuteWorkflow(r.Ctx, client.StartWorkflowOptions{TaskQueue: teamQueue(r), RetryPolicy: retries}, "Parent")
	require.NoError(t, err)
	return run
}

func executeRequest(r *temporaltest.Rig) workflows.ExecuteRequest {
	return workflows.ExecuteRequest{Tenant: r.Tenant, Harness: "test", Input: "Do the task.", Approve: approvals.AllowAll}
}

func runIDs(t *testing.T, r *temporaltest.Rig) (ids []string) {
	for run, err := range r.List(r.Ctx, belay.ListOptions{}) {
		require.NoError(t, err)
		ids = append(ids, run.ID)
	}
	return ids
}

func onlyRun(t *testing.T, r *temporaltest.Rig) *belay.Run {
	eventually(t, "a run exists", func() bool { return len(runIDs(t, r)) > 0 })
	ids := runIDs(t, r)
	require.Len(t, ids, 1)
	run, err := r.Run(r.Ctx, ids[0])
	require.NoError(t, err)
	return run
}

func TestExecuteTakesPlainJSONAndRefusesAMistake(t *testing.T) {
	t.Parallel()
	r := scriptedRig(t, nil, belaytest.Say(`{"n": 7}`))
	execute := func(fields string) (result json.RawMessage, _ error) {
		request := json.RawMessage(`{"tenant": "` + r.Tenant + `", ` + fields + `}`)
		run, err := r.Temporal.ExecuteWorkflow(r.Ctx, client.StartWorkflowOptions{TaskQueue: r.Config.TaskQueue}, "belay.Execute", request)
		require.NoError(t, err)
		return result, run.Get(r.Ctx, &result)
	}
	for range 2 {
		result, err := execute(`"id": "a", "input": "Count.", "harness": "test", "graph": null, "output_schema": {"type": "object"}`)
		require.NoError(t, err)
		require.JSONEq(t, `{"run_id": "a", "status": "completed", "reason": "answered", "text": "{\"n\": 7}", "output": {"n": 7}}`, string(result))
	}
	result, err := execute(`"id": "b", "input": "Count.", "harness": "absent"`)
	require.NoError(t, err)
	require.Contains(t, string(result), `"status":"failed"`)

	for fields, want := range map[string]string{
		`"input": "x", "budgets": {"max_costs": 1}`: "max_cost", `"harness": "test"`: "the task",
		`"input": "x", "workspace": "."`: "absolute", `"input": "x", "user": "a/b"`: "not valid",
	} {
		_, err := execute(fields)
		refusal, ok := errors.AsType[*temporal.ApplicationError](err)
		require.True(t, ok, "%s: %v", fields, err)
		require.Equal(t, workflows.InvalidRequestError, refusal.Type())
		require.Contains(t, refusal.Message(), want)
	}
	require.ElementsMatch(t, []string{"a", "b"}, runIDs(t, r))
}

func TestEqualCallsGetARunEachAndTheParentsRetryGetsTheSameOnes(t *testing.T) {
	t.Parallel()
	r := scriptedRig(t, nil, belaytest.Say(strings.Repeat("long ", 30_000)))
	parent := startParent(t, r, func(ctx workflow.Context) (ids []string, _ error) {
		for range 2 {
			result, err := workflows.Execute(ctx, r.Config.TaskQueue, executeRequest(r))
			if err != nil || !result.Truncated {
				return nil, errors.Join(err, errors.New("the long text is not marked"))
			}
			ids = append(ids, result.RunID)
		}
		if workflow.GetInfo(ctx).Attempt == 1 {
			return nil, errors.New("the first attempt fails")
		}
		return ids, nil
	})
	var ids []string
	require.NoError(t, parent.Get(r.Ctx, &ids))
	require.ElementsMatch(t, ids, runIDs(t, r))
	require.Len(t, ids, 2)
}

func TestARetryOfTheParentFindsItsRunStillGoing(t *testing.T) {
	t.Parallel()
	r := scriptedRig(t, []harness.Ability{agent.RequestInput{}}, belaytest.Call("request_input", `{"question": "Well?"}`), belaytest.Say("Done."))
	var retried atomic.Bool
	parent := startParent(t, r, func(ctx workflow.Context) ([]string, error) {
		if workflow.GetInfo(ctx).Attempt == 1 {
			workflow.Go(ctx, func(ctx workflow.Context) { _, _ = workflows.Execute(ctx, r.Config.TaskQueue, executeRequest(r)) })
			workflow.GetSignalChannel(ctx, "fail").Receive(ctx, nil)
			return nil, errors.New("the first attempt fails")
		}
		retried.Store(true)
		result, err := workflows.Execute(ctx, r.Config.TaskQueue, executeRequest(r))
		return []string{result.Text}, err
	})
	run := onlyRun(t, r)
	r.Await(run, harness.InputRequested, 1)
	require.NoError(t, r.Temporal.SignalWorkflow(r.Ctx, parent.GetID(), "", "fail", nil))
	eventually(t, "the parent is retried", retried.Load)
	require.NoError(t, run.Reply(r.Ctx, "", "Yes."))

	var texts []string
	require.NoError(t, parent.Get(r.Ctx, &texts))
	require.Equal(t, []string{"Done."}, texts)
	onlyRun(t, r)
}

func TestCancellingTheParentCancelsTheRun(t *testing.T) {
	t.Parallel()
	endless := harness.NewTool("endless", "Never end.", harness.ReadOnly, func(ctx context.Context, _ struct{}) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	})
	r := scriptedRig(t, []harness.Ability{endless}, belaytest.Call("endless", `{}`))
	parent := startParent(t, r, func(ctx workflow.Context) ([]string, error) {
		_, err := workflows.Execute(ctx, r.Config.TaskQueue, executeRequest(r))
		return nil, err
	})
	run := onlyRun(t, r)
	r.Await(run, harness.ToolStarted, 1)
	require.NoError(t, r.Temporal.CancelWorkflow(r.Ctx, parent.GetID(), ""))
	require.True(t, temporal.IsCanceledError(parent.Get(r.Ctx, nil)))
	info, err := run.Info(r.Ctx)
	require.NoError(t, err)
	require.Equal(t, harness.Cancelled, info.Status, "the parent waits until the run has ended")
}

func TestAParentsRetryGivesOneRunThoughTheWorkerDiesAtEachStep(t *testing.T) {
	t.Parallel()
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("append", `{"word":"x"}`), fakellm.Say("Done.")))
	r := temporaltest.New(t, belay.WorkerOptions{})
	process := startDyingProcess(t, r, llm)
	parent := startParent(t, r, func(ctx workflow.Context) ([]string, error) {
		request := executeRequest(r)
		request.Model = "openai/fake"
		result, err := workflows.Execute(ctx, r.Config.TaskQueue, request)
		if err == nil && workflow.GetInfo(ctx).Attempt == 1 {
			err = errors.New("the first attempt fails")
		}
		return []string{string(result.Status), result.Text}, err
	})
	var got []string
	require.NoError(t, parent.Get(r.Ctx, &got))
	require.Equal(t, []string{"completed", "Done."}, got)
	onlyRun(t, r)
	require.Equal(t, []string{"x"}, process.ledger())
	require.ElementsMatch(t, append([]string{"belay.CreateRun"}, stepsOfARun...), process.deaths())
}
