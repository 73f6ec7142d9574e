package workflows_test

import (
	"iter"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

func TestASessionHoldsTheConversationAndHasOneWriter(t *testing.T) {
	t.Parallel()
	run := runSetup{request: belay.Request{Session: "chat"}}.start(t, times(9, say("Answer {{round}}.")))
	again := belay.Request{Harness: "test", Model: "scripted/model", Session: "chat", Input: "And then?"}
	_, err := run.env.Client.Start(t.Context(), again)
	assert.ErrorIs(t, err, belay.ErrSessionConflict)
	run.completes()

	assert.Equal(t, 1, run.next(run.env.Client.Start(t.Context(), again)).completes().Budget.ModelCalls.Used)
	assert.Equal(t, []string{"user: Do the task.", "assistant: Answer 1.", "user: And then?"}, run.lastConversation())
	run.next(run.env.Client.As("default", "other").Start(t.Context(), again)).completes()
	assert.Equal(t, []string{"user: And then?"}, run.lastConversation(), "another user has another session of that name")
}

func TestASessionStillWorksAfterAFailedTurn(t *testing.T) {
	t.Parallel()
	run := runSetup{request: belay.Request{Session: "chat"}, model: func(req model.Request) (model.Reply, error) {
		switch last(req.Messages).Text() {
		case "Do the task.":
			return answer("", toolCall("read", 1)), nil
		case "read 1":
			return model.Reply{}, &model.Error{Kind: model.Permanent, Message: "no credit"}
		}
		return answer("Done."), nil
	}}.start(t)
	run.ends(harness.Failed, harness.ReasonModelError)
	assert.Equal(t, "Done.", run.env.Start(belay.Request{Session: "chat", Input: "Try again."}).Result().Text)
	assert.Equal(t, []string{"user: Do the task.", "assistant: read", "tool: read 1", "user: Try again."}, run.lastConversation())
}

func TestStartingAnIDAgainStartsNoSecondRun(t *testing.T) {
	t.Parallel()
	run := runSetup{request: belay.Request{ID: "once"}}.start(t, done)
	again := belay.Request{ID: "once", Input: "Another task."}
	run.env.Start(again)
	want := run.completes()
	assert.Equal(t, want, run.env.Start(again).Result())
	assert.Len(t, run.env.Requests(), 1)
}

func TestAForkKeepsOnlyTheRoundsThatWereComplete(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, times(2, call("read", `{"n": "{{round}}"}`)), done)
	run.Await(harness.ToolFinished)
	midRound := run.Await(harness.ModelFinished)
	run.completes()
	before := len(run.env.Requests())

	run.next(run.Fork(t.Context(), midRound.Seq, belay.Request{Input: "Another way."})).completes()
	assert.Equal(t, []string{"user: Do the task.", "assistant: read", "tool: read 1", "user: Another way."}, lines(run.env.Requests()[before]))
	_, err := run.Fork(t.Context(), 1000, belay.Request{})
	assert.ErrorIs(t, err, belay.ErrInvalid)
}

func TestAForkAtAnyEventWithNoInputTakesUpTheTask(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, call("read", `{}`), times(2, done))
	run.completes()
	for _, event := range run.Events() {
		assert.Equal(t, "Done.", run.next(run.Fork(t.Context(), event.Seq, belay.Request{})).completes().Text)
		require.NotEmpty(t, run.lastConversation(), "at %s", event.Type)
		assert.Equal(t, "user: Do the task.", run.lastConversation()[0], "at %s", event.Type)
	}
}

func TestContinueGoesOnAfterABudgetStopWithoutRepeatingEffects(t *testing.T) {
	t.Parallel()
	run := within(budgets.Limits{ModelCalls: new(2)}).unattended().start(t, times(3, call("write", `{"n": "{{round}}"}`)), done)
	_, err := run.Continue(t.Context(), belay.Request{})
	require.ErrorIs(t, err, belay.ErrInvalid)
	run.ends(harness.Stopped, harness.ReasonBudgetExhausted)

	continued := run.next(run.Continue(t.Context(), belay.Request{}))
	continued.completes()
	assert.Equal(t, []string{"write 1", "write 2", "write 3"}, run.noted())
	assert.Equal(t, run.info().Session, continued.info().Session)
}

func TestAReaderThatStallsOrLeavesAffectsNoOtherAndAnyCursorWorks(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, call("read", `{}`), done)
	stalled, leave := iter.Pull2(run.Run.Run.Events(t.Context(), 0))
	defer leave()
	first, _, _ := stalled()
	for range run.Run.Run.Events(t.Context(), 0) {
		break
	}
	run.completes()

	all := run.Events()
	for cursor := range len(all) + 1 {
		read := all[:cursor:cursor]
		for event, err := range run.Run.Run.Events(t.Context(), int64(cursor)) {
			require.NoError(t, err)
			read = append(read, event)
		}
		assert.Equal(t, all, read)
	}
	second, _, _ := stalled()
	assert.Equal(t, all[:2], []harness.Event{first, second})
}
