package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

type dumpArgs struct {
	Bytes   int    `json:"bytes"`
	Padding string `json:"padding,omitempty"`
}

var dump = harness.NewTool("dump", "Return many bytes.", harness.ReadOnly, func(_ context.Context, in dumpArgs) (string, error) {
	return strings.Repeat("x", in.Bytes), nil
})

func TestLargeArgumentsAndResultsStayOutOfHistory(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	call := func(bytes int, padding string) script.Call {
		return script.Call{Name: "dump", Arguments: map[string]any{"bytes": bytes, "padding": padding}}
	}
	var wide []script.Call
	for i := range 10 {
		wide = append(wide, call(i, strings.Repeat("p", 500_000)))
	}
	r := temporaltest.New(t, belay.WorkerOptions{
		Harnesses: []harness.Definition{{ID: "test", Abilities: []harness.Ability{dump, agent.ReadOutput{}}}},
		Providers: temporaltest.Script(script.Script{ContextWindow: 10_000_000, Replies: []script.Reply{
			{ToolCalls: []script.Call{call(3<<20, "")}}, {ToolCalls: []script.Call{call(6<<20, "")}}, {ToolCalls: wide}, {Text: "Done."},
		}}),
	})
	run := r.Begin(belay.Request{Harness: "test"})
	require.Equal(t, harness.Completed, r.Result(run).Status)

	results := temporaltest.All[harness.ToolResult](t, r.Events(run), harness.ToolFinished)
	require.Len(t, results, 12)
	whole, err := run.Artifact(r.Ctx, results[1].Output)
	require.NoError(t, err)
	assert.Len(t, whole, 6<<20)
	assert.Less(t, historyBytes(histories(t, r, run)), 40<<10)
}

func TestSteeringArrivesOnceAndInOrderAcrossContinueAsNew(t *testing.T) {
	t.Parallel()
	const messages = 200
	llm := fakellm.Start(t, fakellm.Options{Forget: true}, func(req fakellm.Request) fakellm.Reply {
		var heard []string
		for _, m := range req.Messages {
			if m.Role == model.User { // The adapter joins those that follow each other.
				heard = append(heard, strings.Fields(strings.TrimPrefix(m.Text, "Do the task."))...)
			}
		}
		if !slices.Contains(heard, fmt.Sprint("m", messages-1)) {
			return fakellm.CallTool("dump", fmt.Sprintf(`{"bytes":1,"padding":"%d"}`, req.Round))
		}
		return fakellm.Say(strings.Join(heard, " "))
	})
	options := offer(llm, harness.Definition{Abilities: []harness.Ability{dump}})
	options.MaxHistoryEvents = 40
	r := temporaltest.New(t, options)
	run := r.Begin(request(fakellm.OpenAI))

	var sent []string
	for i := range messages {
		id := fmt.Sprint("m", i)
		sent = append(sent, id)
		// In bursts, as from Temporal's own tools, each sent twice; the client
		// ends each burst, and so waits for it.
		for range 2 {
			if i%10 < 9 {
				require.NoError(t, r.Temporal.SignalWorkflow(r.Ctx, workflowID(r, run), "", wire.SignalSteer, wire.Signal{ID: id, Text: id}))
			} else {
				require.NoError(t, run.Steer(r.Ctx, id, belay.WithID(id)))
			}
		}
		if i%10 == 9 {
			r.Await(run, harness.InputApplied, i-8)
		}
	}
	assert.Equal(t, strings.Join(sent, " "), r.Result(run).Text)

	all := histories(t, r, run)
	assert.Greater(t, len(all), 5)
	// A worker that knows nothing of the run, not even its harness, replays it.
	replayer := worker.NewWorkflowReplayer()
	require.NoError(t, workflows.Register(replayer))
	for _, history := range all {
		assert.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(logging.Temporal(zap.NewNop()), history, worker.ReplayWorkflowHistoryOptions{
			OriginalExecution: workflow.Execution{ID: workflowID(r, run)},
		}))
	}
}

func TestAWorkflowsSummaryQuotesTheTaskUnlessItsWorkerIsPrivate(t *testing.T) {
	t.Parallel()
	for _, private := range []bool{false, true} {
		options := scripted(harness.Definition{}, script.Script{Replies: []script.Reply{{Text: "Done."}}})
		options.Private = private
		r := temporaltest.New(t, options)
		run := r.Begin(belay.Request{Harness: "test", Input: "Plan the party"})
		r.Result(run)
		metadata := histories(t, r, run)[0].Events[0].GetUserMetadata()
		assert.Equal(t, !private, strings.Contains(string(metadata.GetSummary().GetData()), "Plan the party"))
		assert.Equal(t, !private, strings.Contains(string(metadata.GetDetails().GetData()), "Plan the party"))
	}
}
