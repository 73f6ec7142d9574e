package workflows_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

func building(f harness.ContextFunc) runSetup {
	setup := with(sources.Text{ID: "facts", Text: "Rope stretches."})
	setup.Context.Builder = f
	return setup
}

// reader calls read in its first rounds, and then answers. It answers any other call with its purpose.
func reader(rounds int) modelFunc {
	return func(req model.Request) (model.Reply, error) {
		reply := model.Reply{Message: model.NewMessage(model.Assistant, "A "+string(req.Purpose)+" reply."), Stop: model.Complete, Usage: &model.Usage{}}
		if req.Purpose == model.ForAgent && req.Round < rounds {
			reply.Message = model.Message{Calls: []model.ToolCall{{Name: "read", Arguments: fmt.Appendf(nil, `{"n": %d}`, req.Round)}}}
		}
		return reply, nil
	}
}

func messagesOf(t *testing.T, run *testRun) (messages []belay.SessionMessage) {
	for message, err := range run.env.Client.Messages(t.Context(), run.info().Session) {
		require.NoError(t, err)
		messages = append(messages, message)
	}
	return messages
}

func TestABuilderChangesEachRequestAndNotTheTranscript(t *testing.T) {
	t.Parallel()
	setup := building(func(ctx context.Context, c harness.Conversation) ([]model.Message, error) {
		history := c.History()
		gist, err := c.CallModel(ctx, "", "Shorten it.", history[0].Text())
		history[0].Parts[0].Text = gist.Message.Text()
		return slices.Concat(c.Reference(), history[:1], history[max(len(history)-2, 1):]), err
	})
	setup.model = reader(3)
	run := setup.start(t)
	require.Equal(t, 5, run.completes().Budget.ModelCalls.Used, "the builder's question is asked and charged once")

	conversation := run.lastConversation()
	require.Contains(t, conversation[0], "Rope stretches.")
	require.Equal(t, []string{"user: A control reply.", "assistant: read", "tool: read 2"}, conversation[1:])
	messages := messagesOf(t, run)
	require.Len(t, messages, 8)
	require.Equal(t, "Do the task.", messages[0].Text())
}

func TestABuilderThatBreaksARuleFailsItsRun(t *testing.T) {
	t.Parallel()
	for want, build := range map[string]harness.ContextFunc{
		"it is broken": func(context.Context, harness.Conversation) ([]model.Message, error) {
			return nil, errors.New("it is broken")
		},
		"no message": func(context.Context, harness.Conversation) ([]model.Message, error) { return nil, nil },
		"the context builder: ": func(_ context.Context, c harness.Conversation) ([]model.Message, error) {
			return c.History()[len(c.History())-1:], nil // This is a result without its call.
		},
		"does not fit": func(_ context.Context, c harness.Conversation) ([]model.Message, error) {
			return []model.Message{model.NewMessage(model.User, strings.Repeat("word ", c.Room))}, nil
		},
		`role "secret" is not granted`: func(ctx context.Context, c harness.Conversation) ([]model.Message, error) {
			_, _ = c.CallModel(ctx, "secret", "", "Hello.")
			return c.History(), nil
		},
	} {
		setup := building(build)
		setup.model, setup.Grants.ModelRoles = reader(1), []string{harness.MainRole}
		result := setup.start(t).Result()
		require.Equal(t, harness.Failed, result.Status, want)
		require.Contains(t, result.Error, want)
	}
}

func TestTheShippedPolicyTakesAThresholdAPromptAndASize(t *testing.T) {
	t.Parallel()
	setup := runSetup{model: reader(30)}
	setup.Context = harness.ContextPolicy{SummarizeAtTokens: 400, SummaryPrompt: "Keep the numbers.", SummaryTokens: 50}
	run := setup.start(t)
	run.completes()
	summaries := run.sent(model.ForSummary)
	require.NotEmpty(t, summaries)
	require.Less(t, len(summaries), 10)
	require.Equal(t, "Keep the numbers. 50", fmt.Sprint(summaries[0].Instructions, " ", summaries[0].MaxOutputTokens))
	for _, req := range run.sent(model.ForAgent) {
		require.LessOrEqual(t, model.EstimateTokens(req), 400)
	}

	messages, archived := messagesOf(t, run), 0
	for _, compaction := range belaytest.Data[harness.Compaction](run.Run, harness.ContextCompacted) {
		archived += compaction.Messages
	}
	require.Len(t, messages, 62)
	require.Equal(t, archived, slices.IndexFunc(messages, func(m belay.SessionMessage) bool { return !m.Archived }))
	require.Equal(t, "read 0", messages[2].Text())
}

func TestAThresholdThatNoSummaryCouldMeetCostsNothing(t *testing.T) {
	t.Parallel()
	setup := runSetup{model: reader(4)}
	setup.Context.SummarizeAtTokens = 1
	run := setup.start(t)
	run.completes()
	require.Empty(t, run.sent(model.ForSummary))
}

func TestTheLatestTurnsAreKeptWhole(t *testing.T) {
	t.Parallel()
	setup := runSetup{model: reader(0)}
	setup.Context = harness.ContextPolicy{MaxMessages: 6, KeepTurns: 3}
	run := setup.start(t)
	for _, text := range []string{"Two.", "Three.", "Four."} {
		require.NoError(t, run.FollowUp(t.Context(), text))
	}
	run.completes()
	require.Len(t, run.sent(model.ForSummary), 1)
	require.Equal(t, "user: Two.", run.lastConversation()[1])
}
