package workflows_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
)

const brief = 50 * time.Millisecond

// hung returns a tool that ignores its context until the test ends, and a count of its calls.
func hung(t *testing.T, class approvals.Class, options ...harness.ToolOption) (harness.Tool, *atomic.Int32) {
	calls := new(atomic.Int32)
	return tool("hung", class, func(context.Context) (string, error) {
		calls.Add(1)
		<-t.Context().Done()
		return "too late", nil
	}, options...), calls
}

func TestAHungReadTimesOutAndTheRunGoesOn(t *testing.T) {
	t.Parallel()
	read, _ := hung(t, harness.ReadOnly, harness.Timeout(brief))
	run := with(read).start(t, call("hung", `{}`), done)
	run.completes()
	require.Equal(t, []string{harness.FailTimeout}, run.outcomes())
	require.Contains(t, last(run.lastConversation()), "timed out after 50ms")
}

func TestAnEffectThatTimesOutIsUnknownAndIsNotRunAgain(t *testing.T) {
	t.Parallel()
	notYet := func(context.Context, numbered) (string, error) { return "", harness.ErrNotApplied }
	for name, option := range map[string]harness.ToolOption{"repeatable": harness.Repeatable(), "not applied so far": harness.Reconcile(notYet)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			effect, calls := hung(t, harness.Destructive, harness.Timeout(brief), option)
			run := with(effect).unattended().start(t, call("hung", `{}`), done)
			require.Equal(t, "it timed out after 50ms", run.request(harness.EffectUnknown).Reason)
			run.completes()
			require.Equal(t, []string{harness.FailUnknown}, run.outcomes())
			require.Contains(t, last(run.lastConversation()), "timed out after 50ms, and may have been applied")
			require.EqualValues(t, 1, calls.Load())
		})
	}
}

func TestAToolCanConfirmAnEffectThatTimedOut(t *testing.T) {
	t.Parallel()
	slow := tool("slow", harness.Destructive, func(ctx context.Context) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	}, harness.Timeout(brief), harness.Reconcile(func(context.Context, numbered) (string, error) { return "receipt 7", nil }))
	run := with(slow).unattended().start(t, call("slow", `{}`), done)
	run.completes()
	require.Equal(t, "tool: receipt 7", last(run.lastConversation()))
}

func TestAHarnessLimitsEveryTool(t *testing.T) {
	t.Parallel()
	patient := endless
	patient.Class, patient.Timeout = harness.ReadOnly, -1
	inspected := tool("inspected", harness.ReadOnly, func(context.Context) (string, error) { return "ran", nil },
		harness.Inspect(func(ctx context.Context, _ numbered) (harness.Intent, error) {
			<-ctx.Done()
			return harness.Intent{}, ctx.Err()
		}))
	setup := with(patient, inspected)
	setup.Limits.ToolSeconds = 1
	run := setup.start(t, together(call("endless", `{}`), call("inspected", `{}`)), done)
	run.completes()
	require.Equal(t, []string{harness.FailTimeout, harness.FailTimeout}, run.outcomes())
}

func TestAGraphsFunctionTimesOut(t *testing.T) {
	t.Parallel()
	function := graph.Function{Class: harness.ReadOnly, Timeout: brief, Run: func(ctx context.Context, _ graph.State) (graph.State, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}}
	result := runSetup{
		worker:  belay.WorkerOptions{Functions: map[string]graph.Function{"slow": function}},
		request: belay.Request{Graph: &graph.Graph{Nodes: []graph.Node{{ID: "a", Function: "slow"}}}},
	}.start(t).Result()
	require.Equal(t, harness.Failed, result.Status)
	require.Contains(t, result.Error, "timed out after 50ms")
}
