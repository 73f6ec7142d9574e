package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model"
)

func eachAPI(t *testing.T, test func(*testing.T, fakellm.API)) {
	t.Parallel()
	for _, api := range fakellm.APIs {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			test(t, api)
		})
	}
}

func TestAFailedStreamIsDroppedAndTriedAgain(t *testing.T) {
	eachAPI(t, func(t *testing.T, api fakellm.API) {
		llm := fakellm.Start(t, fakellm.Options{}, fakellm.InOrder(
			fakellm.Reply{Text: []string{"a ", "b ", "c ", "d "}, Cut: true},
			fakellm.Reply{Text: []string{"e "}, StreamError: "Overloaded"},
			fakellm.Reply{Status: 429, Error: "slow down", RetryAfter: time.Second},
			fakellm.Say("The ", "answer."),
		))
		r := temporaltest.New(t, offer(llm, harness.Definition{}))
		run := r.Begin(request(api))

		result := r.Result(run)
		assert.Equal(t, "The answer.", result.Text, result.Error)
		assert.Equal(t, result.Text, shownText(t, r.Events(run)))
		assert.Equal(t, 1, result.Budget.ModelCalls.Used)
		assert.Len(t, llm.Requests()[3].Messages, 1, "nothing of the failures is in the conversation")
	})
}

func thinkingCall(n, bytes int) fakellm.Reply {
	return fakellm.Reply{Thinking: fmt.Sprint("thought ", n), Redacted: true, Calls: []fakellm.Call{
		{Name: "dump", Arguments: fmt.Sprintf(`{"bytes":%d,"padding":"a%d"}`, bytes, n)},
		{Name: "dump", Arguments: fmt.Sprintf(`{"bytes":%d,"padding":"b%d"}`, bytes, n), Thinking: "and"},
	}}
}

var strict = fakellm.Options{RequireReasoning: true, RequireSignatures: true}

func TestContinuationSurvivesARestartAndNeverReachesAnotherModel(t *testing.T) {
	eachAPI(t, func(t *testing.T, api fakellm.API) {
		stalled := fakellm.Reply{Text: []string{"…"}, Stall: make(chan struct{})}
		llm := fakellm.Start(t, strict, fakellm.InOrder(thinkingCall(0, 1), stalled, fakellm.Say("Done.")))
		other := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.Say("Done too.")))
		options := offer(llm, harness.Definition{Abilities: []harness.Ability{dump}})
		options.Providers["other"] = other.Providers()[string(api)]
		r := temporaltest.New(t, options)
		req := request(api)
		req.Session = "s"
		run := r.Begin(req)
		eventually(t, "the second call stalls", func() bool { return len(llm.Requests()) == 2 })
		r.Worker.Stop()
		r.StartWorker()
		require.Equal(t, "Done.", r.Result(run).Text)
		assert.Positive(t, llm.Requests()[2].Messages[1].Thinking)

		req.Model = "other/fake"
		require.Equal(t, "Done too.", r.Result(r.Begin(req)).Text)
		assert.Zero(t, other.Requests()[0].Messages[1].Thinking)
	})
}

func isSummary(req fakellm.Request) bool { return len(req.Tools) == 0 }

func TestCompactionKeepsEveryRequestValid(t *testing.T) {
	eachAPI(t, func(t *testing.T, api fakellm.API) {
		const window = 6000
		options := strict
		options.Window = window
		rounds := 0
		llm := fakellm.Start(t, options, func(req fakellm.Request) fakellm.Reply {
			if isSummary(req) {
				return fakellm.Say("Objective: dump.")
			}
			if rounds++; rounds > 12 {
				return fakellm.Say("Done.")
			}
			return thinkingCall(rounds, 1200)
		})
		r := temporaltest.New(t, offer(llm, harness.Definition{Abilities: []harness.Ability{dump}}))
		req := request(api)
		req.ContextWindow = window
		run := r.Begin(req)

		result := r.Result(run)
		require.Equal(t, "Done.", result.Text, result.Error)
		assert.Zero(t, llm.Overflows())
		compactions := temporaltest.All[harness.Compaction](t, r.Events(run), harness.ContextCompacted)
		require.GreaterOrEqual(t, len(compactions), 2)
		archive, err := run.Artifact(r.Ctx, compactions[0].Archive)
		require.NoError(t, err)
		assert.Contains(t, string(archive), strings.Repeat("x", 1200))
		last := llm.Requests()[len(llm.Requests())-1]
		assert.Contains(t, last.Messages[0].Text, "Objective: dump.")
		assert.Contains(t, last.Messages[0].Text, "Do the task.")
	})
}

func TestAHistoryTwiceTheWindowIsSummarisedInPieces(t *testing.T) {
	eachAPI(t, func(t *testing.T, api fakellm.API) {
		roomy := fakellm.Start(t, fakellm.Options{}, func(req fakellm.Request) fakellm.Reply {
			if req.Round == 8 {
				return fakellm.Say("Filled.")
			}
			return fakellm.CallTool("dump", fmt.Sprintf(`{"bytes":%d}`, 4000+req.Round))
		})
		// This one claims a large window, so the overflow comes as a surprise.
		cramped := fakellm.Start(t, fakellm.Options{Window: 4000}, func(req fakellm.Request) fakellm.Reply {
			if isSummary(req) {
				return fakellm.Say("Objective: dump.")
			}
			return fakellm.Say("Done.")
		})
		options := offer(roomy, harness.Definition{Abilities: []harness.Ability{dump}})
		options.Providers["cramped"] = cramped.Providers()[string(api)]
		r := temporaltest.New(t, options)
		req := request(api)
		req.Session = "s"
		require.Equal(t, "Filled.", r.Result(r.Begin(req)).Text)

		req.Model = "cramped/fake"
		result := r.Result(r.Begin(req))
		require.Equal(t, "Done.", result.Text, result.Error)
		assert.Greater(t, len(cramped.Requests()), 2)
		assert.LessOrEqual(t, cramped.Overflows(), 3)
		for _, m := range cramped.Requests()[len(cramped.Requests())-1].Messages {
			assert.False(t, m.Role == model.User && strings.Contains(m.Text, "too long"), "errors stay out of the context")
		}
	})
}
