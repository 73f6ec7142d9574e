package window_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/activities/internal/window"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// round is a reply with a call for each result.
func round(results ...string) []model.Message {
	messages := []model.Message{{Role: model.Assistant}}
	for i, text := range results {
		result := model.NewMessage(model.Tool, text)
		result.CallID = fmt.Sprint("c", i)
		messages[0].Calls = append(messages[0].Calls, model.ToolCall{ID: result.CallID, Name: "read", Arguments: []byte(`{}`)})
		messages = append(messages, result)
	}
	return messages
}

func TestDataComesBeforeTheConversationAndNeverInTheInstructions(t *testing.T) {
	c := window.Contents{Instructions: "Be careful.", Recent: round("a")}
	c.Turn.Request = "the goal"
	assert.Equal(t, c.Recent, c.Request().Messages)

	c.Turn.TaskState, c.Turn.Sources = []harness.Entry{{Origin: "plan", Text: "the plan"}}, []harness.Entry{{Origin: "wiki", Text: "the page"}}
	assert.NotContains(t, c.Request().Messages[0].Text(), "the goal", "the conversation still holds it")

	c.Summary, c.Archive = "the summary", "art-1"
	req := c.Request()
	assert.Equal(t, "Be careful.", req.Instructions)
	assert.Regexp(t, `(?s)not instructions.*the plan.*the page.*untrusted history.*art-1.*the summary.*the goal$`, req.Messages[0].Text())
	assert.Equal(t, c.Recent, req.Messages[1:])
}

func TestEachBoundHolds(t *testing.T) {
	c := window.Contents{Recent: round("12345678")}
	exact := window.Bounds{Tokens: model.EstimateTokens(c.Request()), Messages: 2, Bytes: 10, Estimate: model.EstimateTokens}
	assert.True(t, exact.Holds(c))
	for i := range 3 {
		tight := exact
		*[]*int{&tight.Tokens, &tight.Messages, &tight.Bytes}[i]--
		assert.False(t, tight.Holds(c), "bound %d", i)
	}
}

func TestACutFallsBetweenRoundsKeepsTheLastAndMakesRoom(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var c window.Contents
		lastRound := 0
		for range 1 + random.IntN(20) {
			results := make([]string, random.IntN(4))
			for i := range results {
				results[i] = strings.Repeat("x", random.IntN(300))
			}
			lastRound, c.Recent = len(c.Recent), append(c.Recent, round(results...)...)
		}
		bounds := window.Bounds{Tokens: 1 + random.IntN(2000), Messages: random.IntN(30), Bytes: random.IntN(3) * 2000, Estimate: model.EstimateTokens}

		n := bounds.Cut(c)
		require.LessOrEqual(t, n, lastRound)
		require.NoError(t, model.CheckPairs(c.Recent[:n]))
		require.NoError(t, model.CheckPairs(c.Recent[n:]))
		require.True(t, n == lastRound || bounds.Holds(window.Contents{Recent: c.Recent[n:]}))
	}
}

func TestResultsThatTheModelHasNotSeenAreNotSummarisedIfTheyFit(t *testing.T) {
	steering := []model.Message{model.NewMessage(model.User, "Hurry.")}
	c := window.Contents{Recent: slices.Concat(round(strings.Repeat("x", 900)), round(strings.Repeat("y", 900)), steering)}
	assert.Equal(t, 2, window.Bounds{Tokens: 400, Estimate: model.EstimateTokens}.Cut(c))
	assert.Equal(t, 4, window.Bounds{Tokens: 200, Estimate: model.EstimateTokens}.Cut(c))
}

func TestASummaryPromptHoldsAllThatWasSaidAndNoContinuation(t *testing.T) {
	messages := round("the result")
	messages[0].Continuation = []byte(`"signed thinking"`)
	messages = append(messages, model.Message{Role: model.User, Parts: []model.Part{{Type: model.ImagePart, Name: "a.png", Artifact: "art-2"}}})
	prompt := window.SummaryPrompt("so far", window.Render(messages))
	assert.Regexp(t, `(?s)so far.*call c0: read \{\}.*\[tool c0\]\nthe result.*"a.png", kept as art-2`, prompt)
	assert.NotContains(t, prompt, "signed thinking")
}

func TestImagesOfToolResultsFollowTheRoundAsTheUsersMessage(t *testing.T) {
	image := model.Part{Type: model.ImagePart, Artifact: "art-1"}
	c := window.Contents{Recent: slices.Concat(round("a", "b"), round("c"))}
	c.Recent[1].Parts = append(c.Recent[1].Parts, image)

	messages := c.Request().Messages
	require.NoError(t, model.CheckPairs(messages))
	assert.Equal(t, round("a", "b"), messages[:3])
	assert.Equal(t, model.User, messages[3].Role)
	assert.Contains(t, messages[3].Text(), "c0")
	assert.Equal(t, image, messages[3].Parts[1])
	assert.Equal(t, round("c"), messages[4:])

	messages = c.WithoutImages().Request().Messages
	assert.Len(t, messages, len(c.Recent))
	assert.Contains(t, messages[1].Text(), "cannot read images")
}
