package integration

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/presets"
)

// beginRemote starts a run whose harness file has one tool "remote" on the team's queue, which the model calls once.
func beginRemote(t *testing.T, r *temporaltest.Rig, options string, req belay.Request) *belay.Run {
	def, err := presets.Catalog().Parse("h", fmt.Appendf(nil, `id: h
abilities:
  - {type: temporal, name: remote, description: Do it., task_queue: %s, %s,
     schema: {type: object, properties: {order: {type: string}, cents: {type: integer}}}}`, teamQueue(r), options))
	require.NoError(t, err)
	req.Definition = &def
	return r.Begin(req)
}

func remoteRig(t *testing.T, private bool) *temporaltest.Rig {
	replies := script.Script{Replies: []script.Reply{belaytest.Call("remote", `{"order": "42", "cents": 500}`), belaytest.Say("Done.")}}
	return temporaltest.New(t, belay.WorkerOptions{AllowManifests: true, Private: private, Providers: temporaltest.Script(replies)})
}

func withActivity(t *testing.T, r *temporaltest.Rig, f any) {
	startTeam(t, r, func(w worker.Worker) { w.RegisterActivityWithOptions(f, activity.RegisterOptions{Name: "Act"}) })
}

func toolResult(t *testing.T, r *temporaltest.Rig, run *belay.Run) harness.ToolResult {
	return temporaltest.All[harness.ToolResult](t, r.Events(run), harness.ToolFinished)[0]
}

func TestAnActivityToolWaitsForApprovalAndGetsItsArgumentsAndKey(t *testing.T) {
	t.Parallel()
	r := remoteRig(t, false)
	var calls atomic.Int32
	withActivity(t, r, func(ctx context.Context, cents int, order, key string) (map[string]string, error) {
		calls.Add(1)
		return map[string]string{"got": fmt.Sprint(cents, " ", order, " ", len(key), " ", key == activity.GetInfo(ctx).ActivityID)}, nil
	})
	run := beginRemote(t, r, "activity: Act, arguments: [cents, order, $key]", belay.Request{})
	r.Await(run, harness.ApprovalRequested, 1)
	require.Zero(t, calls.Load())
	require.NoError(t, run.Approve(r.Ctx, ""))
	require.JSONEq(t, `{"got": "500 42 32 true"}`, toolResult(t, r, run).Preview)
	require.Equal(t, 1, r.Result(run).Budget.ToolCalls.Used)

	denied := beginRemote(t, r, "activity: Act", belay.Request{Approve: approvals.AllowAll, Grants: harness.Grants{Tools: []string{}}})
	require.Equal(t, harness.FailDenied, toolResult(t, r, denied).Error.Kind)
	refused := beginRemote(t, r, "activity: Act", belay.Request{Grants: harness.Grants{Requirements: []string{"temporal:other"}}})
	require.Contains(t, r.Result(refused).Error, "which is not granted")
	require.EqualValues(t, 1, calls.Load())
}

func TestAnActivityToolIsRetriedOnlyIfThatIsSafe(t *testing.T) {
	t.Parallel()
	for options, attempts := range map[string]int{"class: destructive": 1, "repeatable: true": 3, "class: read_only": 3} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			r := remoteRig(t, false)
			var calls atomic.Int32
			withActivity(t, r, func(context.Context, struct{}) error { calls.Add(1); return errors.New("out of stock") })
			run := beginRemote(t, r, "activity: Act, "+options, belay.Request{Approve: approvals.AllowAll})
			require.Equal(t, &harness.Failure{Kind: harness.FailTool, Message: "out of stock"}, toolResult(t, r, run).Error)
			require.EqualValues(t, attempts, calls.Load())
		})
	}
}

func TestAnInterruptedActivityToolIsUnknownUntilAPersonHasItRunAgain(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(context.Context){
		"timed out after 1s": func(ctx context.Context) { <-ctx.Done(); time.Sleep(3 * time.Second) },
		"was interrupted":    func(context.Context) { panic("a bug") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, keys := remoteRig(t, false), make(chan string, 3)
			withActivity(t, r, func(ctx context.Context, _ struct{}) (string, error) {
				keys <- activity.GetInfo(ctx).ActivityID
				if len(keys) == 1 {
					interrupt(ctx)
				}
				return "paid", nil
			})
			timeout := map[bool]int{true: 1, false: 60}[name != "was interrupted"]
			run := beginRemote(t, r, fmt.Sprint("activity: Act, timeout_seconds: ", timeout), belay.Request{})
			r.Await(run, harness.ApprovalRequested, 1)
			require.NoError(t, run.Approve(r.Ctx, ""))
			require.Contains(t, temporaltest.Data[harness.Request](t, r.Await(run, harness.EffectUnknown, 1)).Reason, name)
			require.NoError(t, run.Resolve(r.Ctx, "", harness.Retry))
			require.Equal(t, "paid", toolResult(t, r, run).Preview)
			require.Len(t, keys, 2)
			require.Equal(t, <-keys, <-keys)
		})
	}
}

func TestARunPausesWhileAnActivityToolHasNoWorker(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a minute")
	}
	t.Parallel()
	r := remoteRig(t, false)
	run := beginRemote(t, r, "activity: Act", belay.Request{Approve: approvals.AllowAll})
	require.Contains(t, temporaltest.Data[harness.Pause](t, r.Await(run, harness.RunPaused, 1)).Detail, teamQueue(r))
	withActivity(t, r, func(context.Context, struct{}) (string, error) { return "paid", nil })
	require.Equal(t, "paid", toolResult(t, r, run).Preview)
}

func TestAWorkflowToolHoldsNoWorkerAndIsCancelledWithItsRun(t *testing.T) {
	t.Parallel()
	r, started := remoteRig(t, false), make(chan string, 10)
	startTeam(t, r, func(w worker.Worker) {
		w.RegisterWorkflowWithOptions(func(ctx workflow.Context, in struct{ Order string }) (string, error) {
			if !workflow.IsReplaying(ctx) {
				started <- workflow.GetInfo(ctx).WorkflowExecution.ID
			}
			shipped := workflow.GetSignalChannel(ctx, "shipped")
			return "shipped " + in.Order, workflow.Await(ctx, func() bool { return shipped.Len() > 0 })
		}, workflow.RegisterOptions{Name: "Ship"})
	})
	run := beginRemote(t, r, "workflow: Ship", belay.Request{Approve: approvals.AllowAll})
	id := <-started
	r.Worker.Stop()
	described, err := r.Temporal.DescribeWorkflowExecution(r.Ctx, workflowID(r, run), "")
	require.NoError(t, err)
	require.Empty(t, described.GetPendingActivities())
	require.NoError(t, r.Temporal.SignalWorkflow(r.Ctx, id, "", "shipped", nil))
	r.StartWorker()
	require.Equal(t, "shipped 42", toolResult(t, r, run).Preview)
	require.Empty(t, started)

	run = beginRemote(t, r, "workflow: Ship", belay.Request{Approve: approvals.AllowAll})
	id = <-started
	require.NoError(t, run.Cancel(r.Ctx))
	require.Equal(t, harness.FailUnknown, toolResult(t, r, run).Error.Kind)
	require.ErrorContains(t, r.Temporal.GetWorkflow(r.Ctx, id, "").Get(r.Ctx, nil), "canceled")
}

func TestAPrivateRunCannotCallARemoteTool(t *testing.T) {
	t.Parallel()
	r := remoteRig(t, true)
	run := beginRemote(t, r, "activity: Act", belay.Request{Approve: approvals.AllowAll})
	require.Contains(t, toolResult(t, r, run).Error.Message, "private mode")
}

// countActivities is a team's own interceptor.
type countActivities struct {
	interceptor.WorkerInterceptorBase
	seen atomic.Int32
}

func (c *countActivities) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	c.seen.Add(1)
	return next
}

func TestBelayRunsOnATeamsWorkerWithItsInterceptorsAndDataConverter(t *testing.T) {
	t.Parallel()
	codec := converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true})
	temporal, err := client.NewClientFromExisting(temporaltest.Server(t).Client(), client.Options{
		DataConverter: converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), codec),
	})
	require.NoError(t, err)
	defer temporal.Close()
	const queue = "own-worker"
	c, err := belay.Connect(t.Context(), belay.Config{Database: storetest.SQLite(t), Temporal: temporal, TaskQueue: queue})
	require.NoError(t, err)
	defer c.Close()
	remote := harness.NewRemoteTool[struct{}]("remote", "Do it.", harness.ReadOnly, harness.Remote{Activity: "Act", TaskQueue: queue})
	belayWorker, err := belay.NewWorker(c, belay.WorkerOptions{
		StateDir: t.TempDir(), Harnesses: []harness.Definition{{ID: "test", Abilities: []harness.Ability{remote, agent.RequestInput{}}}},
		Providers: temporaltest.Script(belaytest.Script(belaytest.Call("remote", `{}`), belaytest.Call("request_input", `{"question": "Well?"}`), belaytest.Say("Done."))),
	})
	require.NoError(t, err)

	require.ErrorContains(t, worker.New(temporal, "another", worker.Options{Plugins: []worker.Plugin{belayWorker.Plugin()}}).Start(), "set Config.TaskQueue")
	counter := new(countActivities)
	own := worker.New(temporal, queue, worker.Options{Plugins: []worker.Plugin{belayWorker.Plugin()}, Interceptors: []interceptor.WorkerInterceptor{counter}})
	own.RegisterActivityWithOptions(func(context.Context, struct{}) (string, error) { return "from the team", nil }, activity.RegisterOptions{Name: "Act"})
	require.NoError(t, own.Start())
	defer own.Stop()

	run, err := c.AsTenant(queue).Start(t.Context(), belay.Request{Harness: "test", Model: temporaltest.Scripted, Input: "Go."})
	require.NoError(t, err)
	var previews []string
	for event, err := range run.Events(t.Context(), 0) {
		require.NoError(t, err)
		switch event.Type {
		case harness.InputRequested:
			require.NoError(t, run.Reply(t.Context(), "", "Yes."))
		case harness.ToolFinished:
			previews = append(previews, temporaltest.Data[harness.ToolResult](t, event).Preview)
		}
	}
	require.Equal(t, []string{"from the team", "Yes."}, previews)
	require.Greater(t, counter.seen.Load(), int32(5))
}
