package integration

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	sdkpb "go.temporal.io/api/sdk/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/wire"
)

var limitedForAnHour = fakellm.Reply{Status: 429, Error: "slow down", RetryAfter: time.Hour}

func TestResumeWakesAPausedRunThatTheTemporalUIExplains(t *testing.T) {
	eachAPI(t, func(t *testing.T, api fakellm.API) {
		llm := fakellm.Start(t, fakellm.Options{}, fakellm.InOrder(limitedForAnHour, fakellm.Say("Done.")))
		r := temporaltest.New(t, offer(llm, harness.Definition{}))
		run := r.Begin(request(api))
		assert.Equal(t, "rate_limited", temporaltest.Data[harness.Pause](t, r.Await(run, harness.RunPaused, 1)).Reason)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			var metadata sdkpb.WorkflowMetadata
			answer, err := r.Temporal.QueryWorkflow(r.Ctx, workflowID(r, run), "", "__temporal_workflow_metadata")
			require.NoError(t, err)
			require.NoError(t, answer.Get(&metadata))
			assert.Regexp(t, "(?s)Paused.*rate_limited.*slow down.*`resume`", metadata.GetCurrentDetails())
		}, time.Minute, 50*time.Millisecond)

		// Another worker replays the pause.
		r.Worker.Stop()
		r.StartWorker()
		require.NoError(t, r.Temporal.SignalWorkflow(r.Ctx, workflowID(r, run), "", wire.SignalResume, nil))
		assert.Equal(t, "Done.", r.Result(run).Text)
		assert.Len(t, temporaltest.All[harness.Pause](t, r.Events(run), harness.RunResumed), 1)
	})
}

func TestResumingAGraphWakesItsPausedAgentsWhichHoldNoSlot(t *testing.T) {
	t.Parallel()
	done := fakellm.Say("Done.")
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.InOrder(limitedForAnHour, limitedForAnHour, limitedForAnHour, done, done, done))
	r := temporaltest.New(t, offer(llm, harness.Definition{}))
	req := request(fakellm.OpenAI)
	req.Graph, req.AdmissionLimit = &graph.Graph{Name: "g"}, 1
	for _, id := range []string{"a", "b", "c"} {
		req.Graph.Nodes = append(req.Graph.Nodes, graph.Node{ID: id, Agent: &graph.Agent{Prompt: "Report."}})
	}
	run := r.Begin(req)
	r.Await(run, harness.RunPaused, 3)
	require.NoError(t, run.Resume(r.Ctx))
	assert.Equal(t, harness.Completed, r.Result(run).Status)
}

func TestPausedNodesTakeTurns(t *testing.T) {
	t.Parallel()
	const nodes = 8
	var (
		mended      atomic.Bool
		tries, sent atomic.Int64
	)
	send := harness.NewTool("send", "Send it.", harness.Process, func(context.Context, struct{}) (string, error) {
		if tries.Add(1); !mended.Load() {
			return "", fmt.Errorf("the mail server: %w", harness.ErrUnavailable)
		}
		sent.Add(1)
		return "sent", nil
	})
	r := temporaltest.New(t, belay.WorkerOptions{
		Harnesses: []harness.Definition{{ID: "h", Abilities: []harness.Ability{send}}},
	})
	g := &graph.Graph{Name: "g", MaxConcurrency: nodes}
	for n := range nodes {
		g.Nodes = append(g.Nodes, graph.Node{ID: fmt.Sprint("n", n), Tool: "send"})
	}
	run, err := r.Start(r.Ctx, belay.Request{Harness: "h", Graph: g, Approve: approvals.AllowAll})
	require.NoError(t, err)
	eventually(t, "three more tries", func() bool { return tries.Load() >= nodes+3 })
	mended.Store(true)
	assert.Equal(t, harness.Completed, r.Result(run).Status)
	assert.EqualValues(t, nodes, sent.Load())
	events := r.Events(run)
	assert.Len(t, temporaltest.All[harness.Pause](t, events, harness.RunPaused), 1)
	assert.Len(t, temporaltest.All[harness.Pause](t, events, harness.RunResumed), 1)

	// Only one timer is ever open, and the events from one to the next are one try.
	open, previous, fewest := 0, int64(0), int64(1000)
	for _, event := range histories(t, r, run)[0].GetEvents() {
		switch kind := event.GetEventType(); kind {
		case enums.EVENT_TYPE_TIMER_STARTED:
			open++
			fewest, previous = min(fewest, event.GetEventId()-previous), event.GetEventId()
			require.Equal(t, 1, open)
		case enums.EVENT_TYPE_TIMER_FIRED, enums.EVENT_TYPE_TIMER_CANCELED:
			open--
		default:
		}
	}
	assert.LessOrEqual(t, fewest, int64(11))
}
