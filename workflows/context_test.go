package workflows_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

var page = harness.NewTool("page", "A tool.", harness.ReadOnly, func(_ context.Context, in numbered) (string, error) {
	return fmt.Sprintf("page %d: %s", in.N, strings.Repeat("x", 900)), nil
})

var paging = call("page", `{"n": "{{round}}"}`)

func TestEachRequestExtendsTheLastAndOneThatFitsCostsNoSummary(t *testing.T) {
	t.Parallel()
	run := with(page).start(t, times(3, paging), done)
	run.completes()
	sent := run.env.Requests()
	require.Len(t, sent, 4)
	for i, req := range sent[1:] {
		assert.Equal(t, sent[i].Messages, req.Messages[:len(sent[i].Messages)])
	}
}

func TestALongTurnIsCompactedToFitAndArchivedWhole(t *testing.T) {
	t.Parallel()
	s := with(page)
	s.Instructions, s.script.ContextWindow, s.script.Summary = "Be careful.", 2400, new(say("So far, so good."))
	run := s.start(t, times(12, paging), done)
	result := run.completes()

	for _, req := range run.env.Requests() {
		assert.LessOrEqual(t, model.EstimateTokens(req)+req.MaxOutputTokens, 2400)
	}
	assert.Equal(t, len(run.env.Requests()), result.Budget.ModelCalls.Used, "summaries are charged")
	assert.Equal(t, "Be careful.", last(run.sent(model.ForAgent)).Instructions)
	assert.Regexp(t, `(?s)untrusted history.*So far, so good\..*Do the task\.$`, run.lastConversation()[0])
	assert.Contains(t, last(run.lastConversation()), "page 12: ")

	compactions := belaytest.Data[harness.Compaction](run.Run, harness.ContextCompacted)
	require.GreaterOrEqual(t, len(compactions), 2)
	assert.LessOrEqual(t, len(compactions), 4, "a summary is reused")
	var everything string
	for _, c := range compactions {
		archive, err := run.Artifact(t.Context(), c.Archive)
		require.NoError(t, err)
		assert.Equal(t, c.SHA256, fmt.Sprintf("%x", sha256.Sum256(archive)))
		assert.Less(t, c.TokensAfter, c.TokensBefore)
		everything += string(archive)
	}
	everything += strings.Join(run.lastConversation(), "\n")
	for n := 1; n <= 12; n++ {
		assert.Equal(t, 1, strings.Count(everything, fmt.Sprintf("page %d: %s", n, strings.Repeat("x", 900))), "page %d", n)
	}
}

func TestTheResidentWindowIsBoundedAndAForkStillHasTheTranscript(t *testing.T) {
	t.Parallel()
	s := with(page)
	s.Context.MaxMessages, s.request.Session = 6, "chat"
	run := s.start(t, times(5, paging), times(2, done))
	early := run.Await(harness.ToolFinished)
	run.completes()
	run.env.Start(belay.Request{Session: "chat", Input: "Go on."}).Result()
	for _, req := range run.sent(model.ForAgent) {
		assert.LessOrEqual(t, len(req.Messages), 6+1)
	}
	assert.Contains(t, run.lastConversation()[0], "<summary", "the session keeps its summary")

	before := len(run.env.Requests())
	run.next(run.Fork(t.Context(), early.Seq, belay.Request{})).completes()
	assert.Equal(t, run.env.Requests()[1].Messages, run.env.Requests()[before].Messages)
}

func TestTheResidentWindowIsBoundedInBytesAndItsArchiveIsCounted(t *testing.T) {
	t.Parallel()
	s := with(page)
	s.Context.MaxBytes = 3000
	run := s.start(t, times(4, paging), done)
	run.completes()
	compactions := belaytest.Data[harness.Compaction](run.Run, harness.ContextCompacted)
	require.Len(t, compactions, 1)
	assert.Equal(t, 1+4*2, compactions[0].Messages+len(run.lastConversation())-1, "each message is archived or resident")
	assert.NotContains(t, strings.Join(run.lastConversation(), ""), "page 1: ")
	for _, heading := range []string{"Objective", "Constraints", "Completed", "Discoveries", "Files changed", "Open problems", "Last verified"} {
		assert.Contains(t, run.sent(model.ForSummary)[0].Instructions, heading)
	}
}

func TestASummaryModelWithAFarSmallerWindowTakesTheHistoryInPieces(t *testing.T) {
	t.Parallel()
	s := with(page)
	s.Context.MaxMessages, s.script.ContextWindow = 12, 1_000_000
	s.Models = map[string]harness.Model{harness.SummaryRole: {ContextWindow: 1000}}
	run := s.start(t, times(6, paging), done)
	run.completes()
	require.Greater(t, len(run.sent(model.ForSummary)), 1)
	for _, req := range run.sent(model.ForSummary) {
		assert.LessOrEqual(t, model.EstimateTokens(req)+req.MaxOutputTokens, 1000)
	}
}

func TestWhatMiddlewareAddsMustFitTheWindowToo(t *testing.T) {
	each(t, map[string]int{"the conversation makes room": 2500, "nothing could": 9000}, func(t *testing.T, added int) {
		s := with(page, middleware(harness.Middleware{Request: func(_ context.Context, req *model.Request) error {
			req.Instructions += strings.Repeat("y", added)
			return nil
		}}))
		s.script.ContextWindow = 2400
		run := s.start(t, times(4, paging), done)
		if added > 3*s.script.ContextWindow {
			run.ends(harness.Failed, harness.ReasonContextOverflow)
		} else {
			run.completes()
			assert.NotContains(t, run.sent(model.ForSummary)[0].Instructions, "yyy", "a summary call passes no middleware")
		}
		for _, req := range run.env.Requests() {
			assert.LessOrEqual(t, model.EstimateTokens(req)+req.MaxOutputTokens, 2400)
		}
	})
}

func TestTaskStateIsLoadedAgainAtCompaction(t *testing.T) {
	t.Parallel()
	var loads callLog
	s := with(page, ability{Binding: harness.Binding{Sources: []harness.Source{{
		ID: "plan", TaskState: true, Load: func(context.Context, string) ([]harness.Entry, error) {
			loads.note("")
			return []harness.Entry{{Origin: "plan", Text: fmt.Sprint("version ", len(loads.noted()))}}, nil
		},
	}}}})
	s.Context.MaxMessages = 6
	run := s.start(t, times(3, paging), done)
	run.completes()
	assert.Contains(t, run.lastConversation()[0], "version 2")
}

func TestWhatCannotFitFailsClearly(t *testing.T) {
	t.Parallel()
	run := runSetup{request: belay.Request{Input: strings.Repeat("long ", 2000), ContextWindow: 2000}}.start(t, done)
	assert.Contains(t, run.ends(harness.Failed, harness.ReasonContextOverflow).Error, "--context-window")
	assert.Empty(t, run.env.Requests())
}

func TestAProvidersOverflowLeadsToOneCompaction(t *testing.T) {
	each(t, map[string]bool{"which helps": true, "which does not": false}, func(t *testing.T, helps bool) {
		s := with(page)
		s.model = func(req model.Request) (model.Reply, error) {
			switch {
			case req.Purpose == model.ForSummary:
				return answer("So far, so good."), nil
			case req.Round < 4:
				return answer("", toolCall("page", req.Round)), nil
			case helps && len(req.Messages) < 9:
				return answer("Done."), nil
			}
			return model.Reply{}, &model.Error{Kind: model.Overflow, Message: "too long"}
		}
		run := s.start(t)
		if helps {
			run.completes()
		} else {
			run.ends(harness.Failed, harness.ReasonContextOverflow)
		}
		assert.Len(t, belaytest.Data[harness.Compaction](run.Run, harness.ContextCompacted), 1)
		assert.Len(t, run.sent(model.ForAgent), 6)
	})
}

func TestASummaryThatIsCutOffIsReported(t *testing.T) {
	t.Parallel()
	s := with(page)
	s.Context.MaxMessages = 6
	s.model = func(req model.Request) (model.Reply, error) {
		reply := answer("Done.")
		if req.Purpose == model.ForSummary {
			reply.Stop = model.Length
		} else if req.Round < 3 {
			reply = answer("", toolCall("page", req.Round))
		}
		return reply, nil
	}
	run := s.start(t)
	run.completes()
	warnings := belaytest.Data[harness.Notice](run.Run, harness.Warning)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, "summary was cut off")
}
