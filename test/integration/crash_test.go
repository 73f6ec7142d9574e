package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model"
)

func TestAnEffectCutOffByAKillWaitsForAPerson(t *testing.T) {
	t.Parallel()
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("append", `{"word":"x","hang":true}`), fakellm.Say("Done.")))
	r := temporaltest.New(t, belay.WorkerOptions{})
	worker := startProcess(t, r, llm)
	run := r.Begin(request(fakellm.Anthropic))
	r.Await(run, harness.ApprovalRequested, 1)
	require.NoError(t, run.Approve(r.Ctx, ""))
	eventually(t, "the effect happens", func() bool { return len(worker.ledger()) > 0 })

	worker.restart()
	r.Await(run, harness.EffectUnknown, 1)
	info, err := run.Info(r.Ctx)
	require.NoError(t, err)
	assert.Equal(t, harness.AwaitingInput, info.Status)
	require.NoError(t, run.Resolve(r.Ctx, "", harness.Happened))

	result := r.Result(run)
	assert.Equal(t, harness.Completed, result.Status, result.Error)
	assert.Equal(t, []string{"x"}, worker.ledger())
	assert.Len(t, llm.Requests(), 2, "no stored reply is requested again")
	assert.Equal(t, 1, result.Budget.ToolCalls.Used)
}

func TestAnUnattendedRunTellsTheModelOfAnEffectCutOffByAKill(t *testing.T) {
	t.Parallel()
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(
		fakellm.CallTool("append", `{"word":"x","hang":true}`), fakellm.Reply{Status: 400, Error: "bad request"}))
	r := temporaltest.New(t, belay.WorkerOptions{})
	worker := startProcess(t, r, llm)
	req := request(fakellm.OpenAI)
	req.Approve = approvals.AllowAll
	run := r.Begin(req)
	eventually(t, "the effect happens", func() bool { return len(worker.ledger()) > 0 })
	worker.restart()

	assert.Equal(t, harness.ReasonModelError, r.Result(run).Reason)
	assert.Len(t, histories(t, r, run), 1, "a failed workflow is not retried")
	assert.Equal(t, []string{"x"}, worker.ledger())
	assert.Contains(t, llm.Requests()[1].Last().Text, "may have been applied")
}

func TestAWorkerThatStopsInMidStreamHandsTheRunOver(t *testing.T) {
	t.Parallel()
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.InOrder(
		fakellm.Reply{Text: []string{"One ", "two "}, Stall: make(chan struct{})}, fakellm.Say("Whole ", "answer.")))
	r := temporaltest.New(t, offer(llm, harness.Definition{}))
	run := r.Begin(request(fakellm.Responses))
	r.Await(run, harness.TextDelta, 1)
	r.Worker.Stop()
	r.StartWorker()

	result := r.Result(run)
	assert.Equal(t, harness.Completed, result.Status, result.Error)
	assert.Equal(t, "Whole answer.", shownText(t, r.Events(run)))
	assert.Equal(t, 1, result.Budget.ModelCalls.Used)
	assert.Zero(t, result.Budget.Tokens.Reserved)
	answered := temporaltest.All[harness.ModelReply](t, r.Events(run), harness.ModelFinished)[0]
	assert.Greater(t, result.Usage.InputTokens, answered.Usage.InputTokens, "the attempt that was lost is not free")
}

// slowAbility takes longer to bind than the heartbeat timeout.
type slowAbility struct{ binds *atomic.Int64 }

func (slowAbility) Describe() (harness.Description, error) {
	return harness.Description{ID: "slow_binding"}, nil
}

func (a slowAbility) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	a.binds.Add(1)
	time.Sleep(8 * time.Second)
	return harness.Binding{}, nil
}

func TestWorkThatOutlastsTheHeartbeatTimeoutIsDoneOnce(t *testing.T) {
	t.Parallel()
	var binds, calls atomic.Int64
	slow := harness.NewTool("slow", "Take a while.", harness.Process, func(context.Context, struct{}) (string, error) {
		calls.Add(1)
		time.Sleep(6 * time.Second)
		return "done", nil
	}, harness.Repeatable())
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("slow", `{}`), fakellm.Say("Done.")))
	options := offer(llm, harness.Definition{Abilities: []harness.Ability{slowAbility{&binds}, slow}})
	options.HeartbeatTimeout = 4 * time.Second
	r := temporaltest.New(t, options)
	req := request(fakellm.Ollama)
	req.Approve = approvals.AllowAll

	assert.Equal(t, harness.Completed, r.Result(r.Begin(req)).Status)
	assert.EqualValues(t, 1, binds.Load())
	assert.EqualValues(t, 1, calls.Load())
}

func TestTerminateEndsTheRunAndFreesWhatItHeld(t *testing.T) {
	t.Parallel()
	interrupted := make(chan error, 1)
	hang := harness.NewTool("hang", "Never return.", harness.Process, func(ctx context.Context, _ struct{}) (string, error) {
		<-ctx.Done()
		interrupted <- context.Cause(ctx)
		return "", ctx.Err()
	})
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("hang", `{}`), fakellm.Say("Next.")))
	options := offer(llm, harness.Definition{Abilities: []harness.Ability{hang}})
	r := temporaltest.New(t, options)
	req := request(fakellm.Anthropic)
	req.Approve, req.Session = approvals.AllowAll, "s"
	run := r.Begin(req)
	r.Await(run, harness.ToolStarted, 1)
	require.NoError(t, r.Temporal.TerminateWorkflow(r.Ctx, workflowID(r, run), "", "by hand"))

	assert.Equal(t, harness.ReasonTerminated, r.Result(run).Reason)
	assert.NotErrorIs(t, <-interrupted, harness.ErrHandover, "the tool must not leave its work running")
	assert.Equal(t, "Next.", r.Result(r.Begin(req)).Text, "the session is free, and its conversation valid")
	assert.Contains(t, llm.Requests()[1].Messages[2].Text, "may have been applied")
}

func TestAResetRunFailsRatherThanRepeatItself(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	count := harness.NewTool("count", "Count.", harness.Process, func(context.Context, struct{}) (int64, error) { return calls.Add(1), nil })
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("count", `{}`)))
	r := temporaltest.New(t, offer(llm, harness.Definition{Abilities: []harness.Ability{count}}))
	run := r.Begin(request(fakellm.OpenAI))
	r.Await(run, harness.ApprovalRequested, 1)
	require.NoError(t, run.Approve(r.Ctx, ""))
	r.Await(run, harness.ApprovalRequested, 2)

	var tasks []int64
	for events := r.Temporal.GetWorkflowHistory(r.Ctx, workflowID(r, run), "", false, 0); events.HasNext(); {
		event, err := events.Next()
		require.NoError(t, err)
		if event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			tasks = append(tasks, event.GetEventId())
		}
	}
	_, err := r.Temporal.ResetWorkflowExecution(r.Ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: "default", WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: workflowID(r, run)},
		WorkflowTaskFinishEventId: tasks[1], Reason: "by hand",
	})
	require.NoError(t, err)

	result := r.Result(run)
	assert.Equal(t, harness.ReasonReset, result.Reason)
	assert.Contains(t, result.Error, "belay fork")
	assert.EqualValues(t, 1, calls.Load())
}

func TestTwentySubagentsShareOneBudgetAcrossAKill(t *testing.T) {
	t.Parallel()
	const callLimit, tokenLimit = 45, 12_000
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		// Four leads each delegate to five, so twenty run at once.
		delegate := func(n int, prompt string) fakellm.Reply {
			return fakellm.Reply{Calls: slices.Repeat([]fakellm.Call{{Name: "task", Arguments: fmt.Sprintf(`{"prompt":%q}`, prompt)}}, n)}
		}
		llm := fakellm.Start(t, fakellm.Options{}, func(req fakellm.Request) fakellm.Reply {
			reply := fakellm.Say("Done.")
			switch task := req.Messages[0].Text; {
			case task == "work":
				time.Sleep(100 * time.Millisecond)
				reply = fakellm.CallTool("append", fmt.Sprintf(`{"word":"w%d"}`, req.N))
			case task == "lead" && req.Round == 0:
				reply = delegate(5, "work")
			case req.Round == 0:
				reply = delegate(4, "lead")
			}
			reply.Usage = &model.Usage{InputTokens: 90, OutputTokens: 10}
			return reply
		})
		location := database(t)
		r := temporaltest.NewOn(t, location, belay.WorkerOptions{})
		worker := startProcess(t, r, llm)
		req := request(fakellm.OpenAI)
		req.Approve, req.Budgets = approvals.AllowAll, budgets.Limits{ModelCalls: new(callLimit), Tokens: new(tokenLimit)}
		run := r.Begin(req)

		watched, killed, mostAtOnce := storetest.Open(t, location), false, 0
		eventually(t, "the run ends", func() bool {
			ledger, err := watched.Ledger(r.Ctx, runid.NewKey(r.Tenant, run.ID()))
			assert.NoError(t, err)
			s := ledger.Snapshot()
			assert.LessOrEqual(t, s.ModelCalls.Used+s.ModelCalls.Reserved, callLimit)
			assert.LessOrEqual(t, s.Tokens.Used+s.Tokens.Reserved, tokenLimit)
			mostAtOnce = max(mostAtOnce, s.ModelCalls.Reserved)
			if !killed && s.ModelCalls.Used > 12 && s.ModelCalls.Reserved > 0 {
				killed = true
				worker.restart()
			}
			info, err := run.Info(r.Ctx)
			return err == nil && info.Status.Finished()
		})

		result, events := r.Result(run), r.Events(run)
		assert.True(t, killed)
		assert.Greater(t, mostAtOnce, 1)
		assert.Equal(t, harness.ReasonBudgetExhausted, result.Reason, result.Error)
		assert.Equal(t, callLimit, result.Budget.ModelCalls.Used)
		assert.Len(t, temporaltest.All[harness.ModelReply](t, events, harness.ModelFinished), callLimit)
		assert.Len(t, temporaltest.All[harness.Result](t, events, harness.RunFinished), 1+4+20)
		assert.Zero(t, result.Budget.Tokens.Reserved)
		words := worker.ledger()
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(words))), len(words), strings.Join(words, " "))
	})
}
