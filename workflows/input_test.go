package workflows_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

func TestSteeringNeverSplitsCallsFromTheirResults(t *testing.T) {
	t.Parallel()
	run := runSetup{}.unattended().start(t, together(call("write", `{"n": 1}`), call("write", `{"n": 2}`)), done)
	run.Await(harness.ToolFinished)
	require.NoError(t, run.Steer(t.Context(), "First."))
	require.NoError(t, run.Steer(t.Context(), "Second."))
	run.completes()
	assert.Equal(t, []string{"assistant: write write", "tool: write 1", "tool: write 2", "user: First.", "user: Second."}, run.lastConversation()[1:])
}

func TestSteeringDuringTheLastCallStillGetsItsTurn(t *testing.T) {
	each(t, map[string]harness.EventType{"during": harness.ModelStarted, "after": harness.ModelFinished}, func(t *testing.T, at harness.EventType) {
		run := runSetup{}.start(t, say("Hello."), say("Bonjour."))
		run.Await(at)
		require.NoError(t, run.Steer(t.Context(), "In French."))
		assert.Equal(t, "Bonjour.", run.completes().Text)
		assert.Equal(t, []string{"assistant: Hello.", "user: In French."}, run.lastConversation()[1:])
	})
}

func TestFollowUpsTakeATurnEachInOneBudget(t *testing.T) {
	t.Parallel()
	s := runSetup{request: belay.Request{Budgets: budgets.Limits{ModelCalls: new(3)}}}
	run := s.start(t, times(9, say("Answer {{round}}.")))
	for _, text := range []string{"A", "B", "C", "D"} {
		require.NoError(t, run.FollowUp(t.Context(), text))
	}
	result := run.ends(harness.Stopped, harness.ReasonBudgetExhausted)
	assert.Equal(t, []string{"assistant: Answer 1.", "user: A", "assistant: Answer 2.", "user: B"}, run.lastConversation()[1:])
	require.Len(t, result.Unapplied, 1)
	assert.Equal(t, "D", result.Unapplied[0].Text)
}

func TestAFullQueueRefusesMoreAndLosesNothing(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, done)
	var want []string
	for i := range harness.MaxQueuedInputs {
		require.NoError(t, run.Steer(t.Context(), fmt.Sprint(i)))
		want = append(want, fmt.Sprint("user: ", i))
	}
	assert.Equal(t, harness.RejectQueueFull, refusal(run.Steer(t.Context(), "too many")))
	run.completes()
	assert.Equal(t, want, run.lastConversation()[1:])
}

func TestFollowUpsHaveAQueueOfTheirOwnAndACancelListsThem(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, done)
	for i := range harness.MaxQueuedInputs {
		require.NoError(t, run.FollowUp(t.Context(), fmt.Sprint(i)))
	}
	assert.Equal(t, harness.RejectQueueFull, refusal(run.FollowUp(t.Context(), "too many")))
	require.NoError(t, run.Steer(t.Context(), fmt.Sprint(harness.MaxQueuedInputs)))
	require.NoError(t, run.Cancel(t.Context()))
	unapplied := run.ends(harness.Cancelled, harness.ReasonCancelled).Unapplied
	require.Len(t, unapplied, harness.MaxQueuedInputs+1)
	for i, input := range unapplied {
		assert.Equal(t, fmt.Sprint(i), input.Text)
	}
}

func TestAnInputSentAgainEntersOnce(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, done)
	require.NoError(t, run.Steer(t.Context(), "Once.", belay.WithID("a")))
	require.NoError(t, run.Steer(t.Context(), "Once.", belay.WithID("a")))
	run.completes()
	assert.Equal(t, []string{"user: Once."}, run.lastConversation()[1:])
	assert.NoError(t, run.Steer(t.Context(), "Once.", belay.WithID("a")), "it gets the first answer")
	assert.Equal(t, harness.RejectRunFinished, refusal(run.Steer(t.Context(), "Late.")))
	assert.Equal(t, harness.RejectRunFinished, refusal(run.FollowUp(t.Context(), "Late.")))
}

func TestARefusedReplyLeavesTheQuestionOpen(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	run := with(agent.RequestInput{}).start(t, question, done)
	assert.Equal(t, harness.RejectNotPending, refusal(run.Reply(ctx, "ask-early", "Red")))
	asked := run.request(harness.InputRequested)
	assert.Equal(t, harness.RejectMismatch, refusal(run.Reply(ctx, "ask-other", "Red")))
	assert.Equal(t, harness.RejectInvalid, refusal(run.Reply(ctx, asked.ID, "Green")))
	assert.Equal(t, harness.RejectMismatch, refusal(run.Approve(ctx, asked.ID)))
	require.NoError(t, run.Reply(ctx, asked.ID, " blue\r\n"))
	assert.Equal(t, harness.RejectAlreadyResolved, refusal(run.Reply(ctx, asked.ID, "Red")))
	run.completes()
	assert.Equal(t, "tool: Blue", last(run.lastConversation()))
	assert.Equal(t, harness.RejectRunFinished, refusal(run.Reply(ctx, asked.ID, "Red")))
	assert.Equal(t, harness.RejectRunFinished, refusal(run.Reply(ctx, "", "Red")))
}

func TestOneQuestionIsPendingAtATime(t *testing.T) {
	t.Parallel()
	ask := func(text string) string { return fmt.Sprintf(`{"question": %q}`, text) }
	run := with(agent.RequestInput{}).start(t, together(call("request_input", ask("A?")), call("request_input", ask("B?"))), done)
	for range 2 {
		asked := run.request(harness.InputRequested)
		require.Len(t, run.info().Pending, 1)
		require.NoError(t, run.Reply(t.Context(), "", "to "+asked.Question.Text))
	}
	run.completes()
	assert.Equal(t, []string{"tool: to A?", "tool: to B?"}, run.lastConversation()[2:])
}

func TestEveryInputPassesTheSameValidator(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	run := with(agent.RequestInput{}).start(t, call("request_input", `{"question": "Well?"}`), done)
	run.Await(harness.InputRequested)
	longest := strings.Repeat("x", harness.MaxInputBytes-len(`""`))
	for _, text := range []string{"", " \n", "\xff", longest + "x"} {
		_, err := run.env.Client.Start(ctx, belay.Request{Harness: "test", Input: text})
		assert.ErrorIs(t, err, belay.ErrInvalid)
		assert.Equal(t, harness.RejectInvalid, refusal(run.Steer(ctx, text)))
		assert.Equal(t, harness.RejectInvalid, refusal(run.FollowUp(ctx, text)))
		assert.Equal(t, harness.RejectInvalid, refusal(run.Reply(ctx, "", text)))
	}
	require.NoError(t, run.Steer(ctx, longest))
	require.NoError(t, run.Reply(ctx, "", "Yes."))
	run.completes()
	assert.Equal(t, "user: "+longest, last(run.lastConversation()))
}

func TestMediaGoesByReferenceWithinItsSession(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	run := runSetup{request: belay.Request{Session: "mine"}}.start(t, done)
	foreign, err := run.env.Client.Upload(ctx, "other", "a.png", "image/png", []byte("other pixels"))
	require.NoError(t, err)
	assert.Equal(t, harness.RejectInvalid, refusal(run.Steer(ctx, "Look.", belay.WithAttachments(foreign))))
	image, err := run.env.Client.Upload(ctx, "mine", "a.png", "image/png", []byte("pixels"))
	require.NoError(t, err)
	require.NoError(t, run.Steer(ctx, "Look.", belay.WithAttachments(image)))
	run.completes()
	part := last(last(run.env.Requests()[0].Messages).Parts)
	assert.Equal(t, model.ImagePart, part.Type)
	assert.Equal(t, "pixels", string(part.Data))
	assert.Len(t, belaytest.Data[harness.Input](run.Run, harness.InputRejected), 1)
}
