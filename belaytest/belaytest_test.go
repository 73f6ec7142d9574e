package belaytest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
)

func saving(t testing.TB, models map[string]harness.Model) *belaytest.Env {
	save := harness.NewTool("save", "Save.", harness.WorkspaceWrite, func(context.Context, struct{}) (string, error) { return "saved", nil })
	def := harness.Definition{ID: "saver", Abilities: []harness.Ability{save}, Models: models}
	return belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{def}},
		belaytest.Script(belaytest.Call("save", `{}`), belaytest.Say("Done.")))
}

func TestARunTakesNoStepPastTheAwaitedEvent(t *testing.T) {
	t.Parallel()
	env := saving(t, nil)
	run := env.Start(belay.Request{Input: "Save.", Approve: "all"})
	for _, kind := range []harness.EventType{harness.ModelStarted, harness.ModelFinished, harness.ToolFinished, harness.ModelStarted} {
		event := run.Await(kind)
		time.Sleep(20 * time.Millisecond)
		assert.Len(t, run.Events(), int(event.Seq), "after %s", kind)
	}
	assert.Equal(t, "Done.", run.Result().Text)
	assert.Equal(t, "saved", env.Requests()[1].Messages[2].Text())
}

func TestTimeIsSkippedOnlyOnRequestAndOnlyForOneRun(t *testing.T) {
	t.Parallel()
	env := saving(t, nil)
	skipped, other := env.Start(belay.Request{Input: "Save."}), env.Start(belay.Request{Input: "Save."})
	skipped.Await(harness.ApprovalRequested)
	other.Await(harness.ApprovalRequested)
	skipped.Skip(8 * 24 * time.Hour)
	skipped.Result()
	require.NoError(t, other.Approve(t.Context(), ""))
	other.Result()
	assert.False(t, belaytest.Data[harness.ToolResult](skipped, harness.ToolFinished)[0].OK)
	assert.True(t, belaytest.Data[harness.ToolResult](other, harness.ToolFinished)[0].OK)
}

func TestTheScriptAnswersForRealModels(t *testing.T) {
	t.Parallel()
	env := saving(t, map[string]harness.Model{harness.MainRole: {Name: "anthropic/some-model"}})
	assert.Equal(t, "Done.", env.Start(belay.Request{Input: "Save.", Approve: "all"}).Result().Text)
	assert.Equal(t, "some-model", env.Requests()[0].Model)
}

func TestCallRefusesArgumentsThatAreNoObject(t *testing.T) {
	t.Parallel()
	for _, arguments := range []string{``, `[]`, `{"a": 1`, `{} {}`} {
		assert.Panics(t, func() { belaytest.Call("save", arguments) }, arguments)
	}
}

func BenchmarkTestOfARunWithOneToolCall(b *testing.B) {
	for b.Loop() {
		saving(b, nil).Start(belay.Request{Input: "Save.", Approve: "all"}).Result()
	}
}
