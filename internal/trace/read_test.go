package trace_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/trace"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

type message struct {
	Body   string `json:"body"`
	APIKey string `json:"api_key"`
}

func begin(t *testing.T, s script.Script) (*temporaltest.Rig, *belay.Run) {
	t.Parallel()
	send := harness.NewTool("send", "Send a message.", harness.Process, func(context.Context, message) (string, error) { return "sent", nil })
	def := harness.Definition{ID: "traced", Abilities: []harness.Ability{send, agent.Subagents{}, agent.RequestInput{}}}
	r := temporaltest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{def}, Providers: temporaltest.Script(s)})
	prices := map[string]budgets.Price{temporaltest.Scripted: {Input: 1000 * budgets.Dollar}}
	return r, r.Begin(belay.Request{Harness: def.ID, Prices: prices})
}

func calling(name string, arguments map[string]any) script.Reply {
	return script.Reply{ToolCalls: []script.Call{{Name: name, Arguments: arguments}}, Usage: &model.Usage{InputTokens: 100}}
}

func read(t *testing.T, r *temporaltest.Rig, id string) *trace.Step {
	root, err := trace.Read(r.Ctx, r.Client, id)
	require.NoError(t, err)
	return root
}

func kinds(steps []*trace.Step) (kinds []trace.Kind) {
	for _, step := range steps {
		kinds = append(kinds, step.Kind)
	}
	return kinds
}

func TestARunIsTracedWhileItWaitsAndAfterADenial(t *testing.T) {
	long := "Dear all, " + strings.Repeat("news ", harness.MaxEventBytes)
	r, run := begin(t, script.Script{
		ContextWindow: 1_000_000,
		Replies:       []script.Reply{calling("send", map[string]any{"body": long, "api_key": "hunter2"}), {Text: "Not sent."}},
	})
	request := temporaltest.Data[harness.Request](t, r.Await(run, harness.ApprovalRequested, 1))

	live := read(t, r, run.ID())
	assert.Equal(t, trace.Running, live.State)
	require.Equal(t, []trace.Kind{trace.ModelStep, trace.ApprovalStep}, kinds(live.Steps))
	assert.Equal(t, trace.Running, live.Steps[1].State)
	assert.Equal(t, "scripted", live.Steps[0].Model.Provider)
	assert.Equal(t, 10*budgets.Cent, live.Run.Cost)

	require.NoError(t, run.Deny(r.Ctx, request.ID, "not today"))
	r.Result(run)
	done := read(t, r, run.ID())
	assert.Equal(t, harness.ReasonAnswered, done.Reason)
	require.Equal(t, []trace.Kind{trace.ModelStep, trace.ApprovalStep, trace.ToolStep, trace.ModelStep}, kinds(done.Steps))
	assert.Equal(t, "denied", done.Steps[1].Outcome)
	assert.Equal(t, "deny", done.Steps[2].Tool.Permission)
	assert.Contains(t, string(done.Steps[2].Tool.Arguments), "Dear all", "the arguments come from the oversized event's artifact")

	all, err := json.Marshal(done)
	require.NoError(t, err)
	assert.NotContains(t, string(all), "hunter2")
	assert.Less(t, len(all), 10_000)
}

func TestASubagentNestsUnderItsCallAndCanBeTracedAlone(t *testing.T) {
	r, run := begin(t, script.Script{
		Replies: []script.Reply{calling("task", map[string]any{"prompt": "Find the colour."}), {Text: "Green.", Usage: &model.Usage{}}},
		Conversations: []script.Conversation{{When: "Find the colour.", Replies: []script.Reply{
			calling("request_input", map[string]any{"question": "Which colour?"}), {Text: "It is green.", Usage: &model.Usage{}},
		}}},
	})
	question := temporaltest.Data[harness.Request](t, r.Await(run, harness.InputRequested, 1))
	assert.Equal(t, trace.Running, read(t, r, question.RunID).State)
	require.NoError(t, run.Reply(r.Ctx, question.ID, "green"))
	r.Result(run)

	root := read(t, r, run.ID())
	require.Equal(t, []trace.Kind{trace.ModelStep, trace.ToolStep, trace.ModelStep}, kinds(root.Steps))
	require.Len(t, root.Steps[1].Steps, 1)
	child := root.Steps[1].Steps[0]
	assert.Equal(t, read(t, r, question.RunID), child)
	require.Equal(t, []trace.Kind{trace.ModelStep, trace.ToolStep, trace.QuestionStep, trace.ModelStep}, kinds(child.Steps))
	assert.Equal(t, "green", child.Steps[2].Text)
	assert.Equal(t, 100, child.Run.Usage.InputTokens)
	assert.Equal(t, 200, root.Run.Usage.InputTokens)
	assert.Equal(t, 4, root.Run.ModelCalls)
}
