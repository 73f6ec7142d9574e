package research_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/examples/research"
	"github.com/belay/belay/harness"
)

func TestTheHandbookReachesTheModelAsData(t *testing.T) {
	handbook, err := research.Harness("testdata", "leave.md")
	require.NoError(t, err)
	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{handbook}},
		belaytest.Script(belaytest.Say("Five days (leave.md).")))

	result := env.Start(belay.Request{Input: "How much leave can I carry over?"}).Result()

	assert.Equal(t, "Five days (leave.md).", result.Text)
	sent := env.Requests()[0]
	assert.Contains(t, sent.Messages[0].Text(), "up to five days")
	assert.NotContains(t, sent.Instructions, "up to five days")
	assert.Empty(t, sent.Tools)
}
