package belay_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
)

func TestASessionGoesOnFromItsSummary(t *testing.T) {
	env := belaytest.New(t, belay.WorkerOptions{}, belaytest.Script(script.Reply{Text: "An answer.", Repeat: 5}))
	first := env.Start(belay.Request{Harness: "base", Session: "s", Input: "First."})
	first.Result()
	request, err := first.Settings(t.Context())
	require.NoError(t, err)
	request.Session = "s"
	compact := func() *belaytest.Run {
		run, err := env.Client.Compact(t.Context(), request)
		require.NoError(t, err)
		followed := env.Follow(run)
		require.Empty(t, followed.Result().Error)
		return followed
	}

	assert.Equal(t, 2, belaytest.Data[harness.Compaction](compact(), harness.ContextCompacted)[0].Messages)
	again := compact()
	assert.Empty(t, belaytest.Data[harness.Compaction](again, harness.ContextCompacted), "nothing is left to summarise")

	continued, err := again.Continue(t.Context(), belay.Request{Input: "Second."})
	require.NoError(t, err)
	assert.Equal(t, "An answer.", env.Follow(continued).Result().Text)
	var sent string
	for _, message := range env.Requests()[len(env.Requests())-1].Messages {
		sent += message.Text()
	}
	assert.Contains(t, sent, "<summary")
	assert.NotContains(t, sent, "An answer.")

	request.Input = "text"
	_, err = env.Client.Compact(t.Context(), request)
	assert.ErrorIs(t, err, belay.ErrInvalid)
}
