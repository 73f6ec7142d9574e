package integration

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/abilities/memory"
	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func asksOnce(t *testing.T) *fakellm.Server {
	return fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("request_input", `{"question":"Go on?"}`), fakellm.Say("Done.")))
}

// finishOnAnotherWorker starts a run, and replaces its worker while it waits for a reply.
func finishOnAnotherWorker(t *testing.T, r *temporaltest.Rig, next belay.WorkerOptions) {
	run := r.Begin(request(fakellm.OpenAI))
	r.Await(run, harness.InputRequested, 1)
	r.Worker.Stop()
	r.Options.Harnesses = next.Harnesses
	r.StartWorker()
	require.NoError(t, run.Reply(r.Ctx, "", "yes"))
	result := r.Result(run)
	require.Equal(t, harness.Completed, result.Status, result.Error)
}

func TestALiveRunKeepsTheDefinitionThatItBeganWith(t *testing.T) {
	t.Parallel()
	llm, root := asksOnce(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "facts.txt"), []byte("Rope stretches."), 0o600))
	r := temporaltest.New(t, offer(llm, harness.Definition{
		Root: root, Instructions: "Be old.", Abilities: []harness.Ability{agent.RequestInput{}, sources.Files{Paths: []string{"facts.txt"}}},
	}))
	finishOnAnotherWorker(t, r, offer(llm, harness.Definition{Instructions: "Be new.", Abilities: []harness.Ability{agent.RequestInput{}, agent.Plan{}}}))
	r.Await(r.Begin(request(fakellm.OpenAI)), harness.InputRequested, 1)

	live, later := llm.Requests()[1], llm.Requests()[2]
	assert.Contains(t, live.Instructions, "Be old.")
	assert.Equal(t, []string{"request_input"}, live.Tools)
	assert.Contains(t, string(live.Body), "Rope stretches.", "a relative path starts at the root")
	assert.Contains(t, later.Instructions, "Be new.")
	assert.Equal(t, []string{"request_input", "update_plan"}, later.Tools)
}

type countedAbility struct{ binds, closes *atomic.Int64 }

func (countedAbility) Describe() (harness.Description, error) {
	return harness.Description{ID: "counted"}, nil
}

func (a countedAbility) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	a.binds.Add(1)
	return harness.Binding{Close: func() error { a.closes.Add(1); return nil }}, nil
}

func TestAnotherWorkerBindsAgainAndNoneClosesTheHostsClient(t *testing.T) {
	t.Parallel()
	var binds, closes atomic.Int64
	options := offer(asksOnce(t), harness.Definition{Abilities: []harness.Ability{agent.RequestInput{}, countedAbility{&binds, &closes}}})
	r := temporaltest.New(t, options)
	finishOnAnotherWorker(t, r, options)
	r.Worker.Stop()
	assert.EqualValues(t, 2, binds.Load())
	eventually(t, "both bindings are closed", func() bool { return closes.Load() == 2 })

	require.NoError(t, r.Close())
	_, err := r.Temporal.CheckHealth(r.Ctx, nil)
	assert.NoError(t, err)
}

func TestAUserFindsNothingThatAColleagueStored(t *testing.T) {
	t.Parallel()
	const secret = "marmalade"
	llm := fakellm.Start(t, fakellm.Options{}, func(req fakellm.Request) fakellm.Reply {
		switch lastLine(req.Last().Text) {
		case "Keep " + secret:
			return fakellm.Reply{Calls: []fakellm.Call{
				{Name: "save_note", Arguments: `{"name":"n","text":"` + secret + `"}`},
				{Name: "write_virtual_file", Arguments: `{"name":"f","text":"` + secret + `"}`},
			}}
		case "Look":
			return fakellm.Reply{Calls: []fakellm.Call{
				{Name: "read_virtual_file", Arguments: `{"name":"f"}`}, {Name: "search_sessions", Arguments: `{"query":"keep"}`},
			}}
		}
		return fakellm.Say("Done.")
	})
	r := temporaltest.New(t, offer(llm, harness.Definition{Abilities: []harness.Ability{memory.Notes{}, memory.Files{Scope: "user"}, memory.Search{}}}))
	sightings := func(user, input string) int {
		run, err := r.As(r.Tenant, user).Start(r.Ctx, belay.Request{Input: input, Harness: "test", Model: "openai/fake", Approve: approvals.AllowAll})
		require.NoError(t, err)
		require.Equal(t, harness.Completed, r.Result(run).Status)
		return bytes.Count(llm.Requests()[len(llm.Requests())-1].Body, []byte(secret))
	}
	sightings("ann", "Keep "+secret)
	assert.Equal(t, 3, sightings("ann", "Look"))
	assert.Zero(t, sightings("bob", "Look"))
}
