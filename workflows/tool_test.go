package workflows_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

func TestChecksComeInOrderAndARefusedCallCostsNothing(t *testing.T) {
	t.Parallel()
	s := runSetup{}
	s.Grants.Tools = []string{"read"}
	run := s.start(t, together(
		call("absent", `{"x": 1}`), call("write", `{"x": 1}`), call("read", `{"n": 1001}`), call("read", `{"n": "one"}`), call("write", `{}`),
	), done)
	assert.Zero(t, run.completes().Budget.ToolCalls.Used)
	invalid := harness.FailInvalidArguments
	assert.Equal(t, []string{harness.FailUnknownTool, invalid, invalid, invalid, harness.FailDenied}, run.outcomes())
	assert.Empty(t, run.noted())
}

func TestNoPolicyOrPersonIsAskedAboutACallThatAnEarlierCheckRefuses(t *testing.T) {
	t.Parallel()
	var asked callLog
	s := judged(1, revise)
	s.request.Approve, s.Grants.Tools = approvals.AskAlways, []string{"read"}
	s.Policies = []approvals.Policy{approvals.PolicyFunc(func(_ context.Context, call approvals.Call) (approvals.Decision, error) {
		asked.note(call.Tool)
		return approvals.Decision{Action: approvals.Ask}, nil
	})}
	run := s.start(t, together(call("read", `{"x": 1}`), call("write", `{}`)), say("Draft."), call("read", `{}`), done)
	assert.Zero(t, run.completes().Budget.ToolCalls.Used)
	assert.Equal(t, []string{harness.FailInvalidArguments, harness.FailDenied, harness.FailDenied}, run.outcomes())
	assert.Empty(t, asked.noted())
}

func TestAToolsErrorIsAnObservationAfterOneAttempt(t *testing.T) {
	t.Parallel()
	var d callLog
	fails := func(name string, err error) harness.Tool {
		return tool(name, harness.Process, func(context.Context) (string, error) { d.note(name); return "", err })
	}
	run := with(fails("plain", errors.New("no luck")), fails("typed", &harness.Failure{Kind: "not_found", Message: "no <a>", Recovery: "List them."})).
		unattended().start(t, together(call("plain", `{}`), call("typed", `{}`)), done)
	run.completes()
	assert.Equal(t, []string{"plain", "typed"}, d.noted())
	assert.Equal(t, []string{
		`tool: {"kind":"tool_error","message":"no luck"}`,
		`tool: {"kind":"not_found","message":"no <a>","recovery":"List them."}`,
	}, run.lastConversation()[2:])
}

var verbose = tool("verbose", harness.ReadOnly, func(context.Context) (string, error) {
	return "HEAD" + strings.Repeat("a", 50_000) + "MIDDLE" + strings.Repeat("z", 50_000) + "TAIL", nil
})

func TestLongOutputIsClippedHonestlyAndCanBePaged(t *testing.T) {
	t.Parallel()
	s := with(verbose, agent.ReadOutput{})
	s.Context.MaxToolOutput = 1000
	s.model = func(req model.Request) (model.Reply, error) {
		_, notice, _ := strings.Cut(last(req.Messages).Text(), "with id ")
		id, _, _ := strings.Cut(notice, " ")
		return []model.Reply{
			answer("", toolCall("verbose", 0)),
			answer("", model.ToolCall{Name: "read_output", Arguments: fmt.Appendf(nil, `{"id": %s, "find": "MIDDLE"}`, id)}),
			answer("Done."),
		}[req.Round], nil
	}
	run := s.start(t)
	run.completes()
	assert.Regexp(t, `(?s)^tool: HEADa{496}\n\[… 99014 bytes left out.*\nz{496}TAIL$`, run.lastConversation()[2])
	assert.Contains(t, last(run.lastConversation()), "MIDDLE")
	whole, err := run.Artifact(t.Context(), belaytest.Data[harness.ToolResult](run.Run, harness.ToolFinished)[0].Output)
	require.NoError(t, err)
	assert.Len(t, whole, 100_014)
}

func TestClippedOutputPointsToNoToolThatTheRunLacks(t *testing.T) {
	t.Parallel()
	run := with(verbose).start(t, call("verbose", `{}`), done)
	run.completes()
	assert.Contains(t, last(run.lastConversation()), "bytes left out")
	assert.NotContains(t, last(run.lastConversation()), "read_output")
}

func TestAnUnclassifiedToolCountsAsAnEffect(t *testing.T) {
	t.Parallel()
	run := with(new(callLog).tool("vague", "")).start(t, call("vague", `{}`))
	assert.Equal(t, "vague", run.request(harness.ApprovalRequested).Tool)
}

func TestFiveReadsRunAtOnceAndResultsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	var running, peak atomic.Int32
	lastStarted := make(chan struct{})
	// The first four wait for the last, which must get the one slot that is left.
	gather := harness.NewTool("gather", "A tool.", harness.ReadOnly, func(ctx context.Context, in numbered) (int, error) {
		running.Add(1)
		defer running.Add(-1)
		if in.N == 8 {
			close(lastStarted)
		}
		if in.N < 4 {
			select {
			case <-lastStarted:
			case <-ctx.Done():
			}
		} else if n := running.Load(); n > peak.Load() {
			peak.Store(n)
		}
		return in.N, nil
	})
	var calls []script.Reply
	var want []string
	for n := range 9 {
		calls, want = append(calls, call("gather", fmt.Sprintf(`{"n": %d}`, n))), append(want, fmt.Sprint("tool: ", n))
	}
	run := with(gather).start(t, together(calls...), done)
	run.completes()
	assert.Equal(t, want, run.lastConversation()[2:])
	assert.LessOrEqual(t, peak.Load(), int32(5))
}

func TestEffectsRunAloneInTheModelsOrder(t *testing.T) {
	t.Parallel()
	run := runSetup{}.unattended().start(t, together(call("read", `{"n": 1}`), call("write", `{"n": 2}`), call("write", `{"n": 3}`), call("read", `{"n": 4}`)), done)
	run.completes()
	assert.Equal(t, []string{"read 1", "write 2", "write 3", "read 4"}, run.noted())
	open := 0
	for _, event := range run.Events() {
		open += map[harness.EventType]int{harness.ToolStarted: 1, harness.ToolFinished: -1}[event.Type]
		assert.LessOrEqual(t, open, 1)
	}
}

// flaky is an effect whose first answer is lost. It notes the key of each attempt.
func flaky(d *callLog, options ...harness.ToolOption) harness.Tool {
	return tool("send", harness.Network, func(ctx context.Context) (string, error) {
		if d.note(harness.CallFrom(ctx).Key); len(d.noted()) == 1 {
			return "", harness.ErrUncertain
		}
		return "sent", nil
	}, options...)
}

func reconciling(receipt string, err error) harness.ToolOption {
	return harness.Reconcile(func(context.Context, numbered) (string, error) { return receipt, err })
}

func TestAnUncertainEffectRunsAgainOnlyIfThatIsSafe(t *testing.T) {
	type want struct {
		option harness.ToolOption
		runs   int
		heard  string
	}
	each(t, map[string]want{
		"repeatable":        {harness.Repeatable(), 2, "tool: sent"},
		"it happened":       {reconciling("the receipt", nil), 1, "tool: the receipt"},
		"it is absent":      {reconciling("", harness.ErrNotApplied), 2, "tool: sent"},
		"the look-up fails": {reconciling("", errors.New("timeout")), 1, "may have been applied"},
	}, func(t *testing.T, want want) {
		var d callLog
		run := with(flaky(&d, want.option)).unattended().start(t, call("send", `{}`), done)
		assert.Equal(t, 1, run.completes().Budget.ToolCalls.Used)
		require.Len(t, d.noted(), want.runs)
		assert.Equal(t, d.noted()[0], last(d.noted()), "the key stays the same")
		assert.Contains(t, last(run.lastConversation()), want.heard)
	})
}

func TestAnUnknownEffectParksTheRunUntilItIsResolved(t *testing.T) {
	type want struct {
		as      harness.Resolution
		runs    int
		outcome string
	}
	each(t, map[string]want{
		"happened": {harness.Happened, 1, "ok"}, "retry": {harness.Retry, 2, "ok"}, "skip": {harness.Skip, 1, harness.FailSkipped},
	}, func(t *testing.T, want want) {
		var d callLog
		run := with(flaky(&d)).start(t, call("send", `{}`), done)
		run.Await(harness.ApprovalRequested)
		require.NoError(t, run.Approve(t.Context(), ""))
		effect := run.request(harness.EffectUnknown)
		run.Skip(30 * day)
		assert.Equal(t, harness.AwaitingInput, run.info().Status)
		assert.Equal(t, harness.RejectInvalid, refusal(run.Resolve(t.Context(), effect.ID, "maybe")))
		require.NoError(t, run.Resolve(t.Context(), effect.ID, want.as))
		run.completes()
		assert.Len(t, d.noted(), want.runs)
		assert.Equal(t, []string{want.outcome}, run.outcomes())
	})
}

func TestARunThatAsksNobodyTellsTheModelOfAnUnknownEffect(t *testing.T) {
	t.Parallel()
	var d callLog
	s := with(flaky(&d))
	s.Policies, s.request.Approve = []approvals.Policy{always(approvals.Allow, nil)}, approvals.AllowNone
	run := s.start(t, call("send", `{}`), done)
	run.completes()
	assert.Len(t, d.noted(), 1)
	assert.Contains(t, last(run.lastConversation()), "may have been applied")
}

func TestAnEffectThatPanicsMayHaveHappened(t *testing.T) {
	t.Parallel()
	run := with(tool("wild", harness.Process, func(context.Context) (string, error) { panic("oops") })).unattended().start(t, call("wild", `{}`), done)
	run.completes()
	assert.Equal(t, []string{harness.FailUnknown}, run.outcomes())
}
