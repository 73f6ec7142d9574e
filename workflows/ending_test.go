package workflows_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

var question = call("request_input", `{"question": "Which one?", "choices": ["Red", "Blue"]}`)

func TestAnAnswerWithoutCallsCompletesTheRun(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, call("read", `{"n": 1}`), done)
	result := run.completes()
	assert.Equal(t, "Done.", result.Text)
	assert.Equal(t, []string{"user: Do the task.", "assistant: read", "tool: read 1"}, run.lastConversation())
	assert.Equal(t, 2, result.Budget.ModelCalls.Used)

	require.NoError(t, run.Cancel(t.Context()))
	assert.Equal(t, result, run.completes(), "a finished run stays as it ended")
}

func TestStatusSaysWhatALiveRunIsDoing(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	run := with(tool("slow", harness.Process, func(context.Context) (string, error) {
		<-release
		return "finished after all", nil
	})).start(t, call("slow", `{}`))
	assert.Equal(t, harness.Running, run.info().Status)
	run.Await(harness.ApprovalRequested)
	assert.Equal(t, harness.AwaitingInput, run.info().Status)
	require.NoError(t, run.Approve(t.Context(), ""))
	run.Await(harness.ToolStarted)
	require.NoError(t, run.Cancel(t.Context()))
	assert.Equal(t, harness.Cancelling, run.info().Status)

	close(release)
	run.ends(harness.Cancelled, harness.ReasonCancelled)
	assert.Equal(t, []string{"ok"}, run.outcomes(), "work that has started is awaited")
}

func TestAModelThatRepeatsItselfIsWarnedAtThreeAndStoppedAtFive(t *testing.T) {
	each(t, map[string]int{"in one history": 0, "across continue-as-new": 1}, func(t *testing.T, maxHistory int) {
		run := runSetup{worker: belay.WorkerOptions{MaxHistoryEvents: maxHistory}}.start(t, times(9, call("read", `{}`)))
		run.ends(harness.Stopped, harness.ReasonLoopDetected)
		assert.Len(t, run.noted(), 5)
		assert.Equal(t, "tool: read 0", last(lines(run.env.Requests()[2])))
		assert.Contains(t, last(lines(run.env.Requests()[3])), "the same call")
	})
}

func TestTheSameCallWithNewResultsIsNoLoop(t *testing.T) {
	t.Parallel()
	poll := tool("poll", harness.ReadOnly, func(ctx context.Context) (string, error) { return harness.CallFrom(ctx).Key, nil })
	with(poll).start(t, times(6, call("poll", `{}`)), done).completes()
}

func TestAFatalFailureOfAToolFailsTheRun(t *testing.T) {
	t.Parallel()
	broken := tool("broken", harness.ReadOnly, func(context.Context) (string, error) {
		return "", &harness.Failure{Kind: "gone", Message: "the disk is gone", Fatal: true}
	})
	run := with(broken).unattended().start(t, together(call("broken", `{}`), call("write", `{}`)))
	assert.Contains(t, run.ends(harness.Failed, harness.ReasonToolFailed).Error, "the disk is gone")
	assert.Equal(t, []string{"gone", harness.FailNotStarted}, run.outcomes())
}

func TestTheLimitOnToolRoundsHoldsForEachTurn(t *testing.T) {
	t.Parallel()
	read := call("read", `{"n": "{{round}}"}`)
	run := runSetup{Definition: harness.Definition{Limits: harness.Limits{ToolRounds: 2}}}.start(t, times(2, read), done, times(3, read))
	require.NoError(t, run.FollowUp(t.Context(), "More."))
	run.ends(harness.Stopped, harness.ReasonToolRoundLimit)
	assert.Equal(t, []string{"read 1", "read 2", "read 4", "read 5"}, run.noted())
}

func TestTheDeadlineCancelsARunWhateverItIsDoing(t *testing.T) {
	each(t, map[string]harness.EventType{"model": harness.ModelStarted, "person": harness.ApprovalRequested}, func(t *testing.T, at harness.EventType) {
		run := runSetup{request: belay.Request{Timeout: time.Hour}}.start(t, call("write", `{}`))
		run.Await(at)
		run.Skip(50 * time.Minute)
		assert.False(t, run.info().Status.Finished())
		run.Skip(10 * time.Minute)
		run.ends(harness.Cancelled, harness.ReasonDeadlineExceeded)
		assert.Empty(t, run.noted())
	})
}

func TestActiveTimePausesForAPersonAndAddsUp(t *testing.T) {
	each(t, map[string]int{"in one history": 0, "across continue-as-new": 1}, func(t *testing.T, maxHistory int) {
		s := with(endless)
		s.request.ActiveTimeout, s.worker.MaxHistoryEvents = time.Hour, maxHistory
		run := s.start(t, call("write", `{}`), call("endless", `{}`))
		run.Await(harness.ModelStarted)
		run.Skip(40 * time.Minute)
		for range 2 {
			run.Await(harness.ApprovalRequested)
			run.Skip(24 * time.Hour)
			require.NoError(t, run.Approve(t.Context(), ""))
			run.Await(harness.ToolStarted)
		}
		run.Skip(20 * time.Minute)
		run.ends(harness.Cancelled, harness.ReasonActiveTimeout)
		assert.Equal(t, []string{"ok", harness.FailUnknown}, run.outcomes())
	})
}

func TestEachQuestionHasTheWholeInputTimeout(t *testing.T) {
	t.Parallel()
	s := with(agent.RequestInput{})
	s.request.InputTimeout = time.Hour
	run := s.start(t, times(3, question))
	for range 2 {
		run.Await(harness.InputRequested)
		run.Skip(50 * time.Minute)
		require.NoError(t, run.Reply(t.Context(), "", "Red"))
	}
	run.Await(harness.InputRequested)
	run.Skip(time.Hour)
	run.ends(harness.Cancelled, harness.ReasonInputTimeout)
}

func TestCancelSaysOfEachCallWhatBecameOfIt(t *testing.T) {
	t.Parallel()
	s := with(endless)
	s.request.Session = "chat"
	run := s.start(t, together(call("write", `{"n": 1}`), call("endless", `{}`), call("write", `{"n": 3}`)), done)
	run.Await(harness.ApprovalRequested)
	require.NoError(t, run.Deny(t.Context(), "", "no"))
	run.Await(harness.ApprovalRequested)
	require.NoError(t, run.Approve(t.Context(), ""))
	run.Await(harness.ToolStarted)
	require.NoError(t, run.Cancel(t.Context()))
	run.ends(harness.Cancelled, harness.ReasonCancelled)
	assert.Equal(t, []string{harness.FailDenied, harness.FailUnknown, harness.FailNotStarted}, run.outcomes())

	run.env.Start(belay.Request{Session: "chat", Input: "Go on."}).Result()
	heard := run.lastConversation()
	require.Len(t, heard, 6)
	assert.Contains(t, heard[2], "denied")
	assert.Contains(t, heard[3], "may have been applied")
	assert.Contains(t, heard[4], "never started")
	assert.Equal(t, "user: Go on.", heard[5])
}

func TestCancelWithdrawsAPendingApproval(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, call("write", `{}`))
	request := run.request(harness.ApprovalRequested)
	require.NoError(t, run.Cancel(t.Context()))
	run.ends(harness.Cancelled, harness.ReasonCancelled)
	assert.Equal(t, "belay", belaytest.Data[harness.Decision](run.Run, harness.ApprovalDecided)[0].By)
	assert.Equal(t, harness.RejectRunFinished, refusal(run.Approve(t.Context(), request.ID)))
	assert.Equal(t, []string{harness.FailNotStarted}, run.outcomes())
}

func TestCancelReachesTheModelAndChargesAnEstimate(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, done)
	run.Await(harness.ModelStarted)
	require.NoError(t, run.Cancel(t.Context()))
	result := run.ends(harness.Cancelled, harness.ReasonCancelled)
	assert.Equal(t, 1, result.Budget.UnknownUsageCalls)
	assert.Empty(t, belaytest.Data[harness.ModelReply](run.Run, harness.ModelFinished))
}

func TestARunCancelledAtOnceCallsNoModel(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, done)
	require.NoError(t, run.Cancel(t.Context()))
	run.ends(harness.Cancelled, harness.ReasonCancelled)
	assert.Empty(t, run.sent(model.ForAgent))
}
