package review_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/examples/review"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
)

func TestAnAnswerIsRevisedUntilBothAccept(t *testing.T) {
	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{review.Harness("v2.1")}}, script.Script{
		Replies: []script.Reply{{Text: "It is out."}, {Text: "v2.1 is out."}, {Text: "v2.1 is out, and exports to CSV."}},
		Control: []script.Reply{
			{When: "CSV", Text: `{"verdict": "accept"}`},
			{Text: `{"verdict": "revise", "feedback": "Say what is new."}`},
		},
	})

	result := env.Start(belay.Request{Input: "Announce the release."}).Result()

	assert.Equal(t, harness.Completed, result.Status)
	assert.Equal(t, "v2.1 is out, and exports to CSV.", result.Text)
	assert.Equal(t, 2, result.Budget.Revisions.Used)
	assert.Equal(t, 5, result.Budget.ModelCalls.Used, "the critic never saw the first answer")
}
