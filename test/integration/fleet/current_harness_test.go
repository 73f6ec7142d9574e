package fleet_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/abilities/memory"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func setHarness(def harness.Definition) func(*belay.WorkerOptions) {
	def.ID = "test"
	return func(o *belay.WorkerOptions) { o.Harnesses = []harness.Definition{def} }
}

// askingRun returns a run of def that has asked a question. Once it has a reply, it ends.
func askingRun(t *testing.T, def harness.Definition, request belay.Request) (*temporaltest.Rig, *belay.Run, *fakellm.Server) {
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("request_input", `{"question":"Go on?"}`), fakellm.Say("Done.")))
	options := belay.WorkerOptions{Confinement: &belay.Confinement{}, Providers: llm.Providers()}
	setHarness(def)(&options)
	r := temporaltest.New(t, options)
	request.Harness, request.Model = "test", "openai/fake"
	run := r.Begin(request)
	r.Await(run, harness.InputRequested, 1)
	return r, run, llm
}

func TestARunWhoseSavedHarnessIsBrokenMovesToTheCurrentOne(t *testing.T) {
	for name, request := range map[string]belay.Request{
		"an agent":                  {},
		"a child with that harness": oneNode(graph.Node{Agent: &graph.Agent{Prompt: "Ask.", Harness: "test"}}),
		"a child that inherits it":  oneNode(graph.Node{Agent: &graph.Agent{Prompt: "Ask."}}),
	} {
		t.Run(name, func(t *testing.T) {
			server := sdk.NewServer(&sdk.Implementation{Name: "shop"}, nil)
			shop := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
			t.Cleanup(shop.Close)
			t.Setenv("SHOP_TOKEN", "made-up")
			r, run, llm := askingRun(t, harness.Definition{
				Instructions: "Be old.", Grants: harness.Grants{Tools: []string{"request_input", "update_plan"}},
				Abilities: []harness.Ability{agent.RequestInput{}, mcp.Tools{Server: mcp.Server{URL: shop.URL, TokenFrom: "SHOP_TOKEN"}}},
			}, request)

			t.Setenv("SHOP_TOKEN", "")
			redeploy(r, setHarness(harness.Definition{
				Instructions: "Be new.", Abilities: []harness.Ability{agent.RequestInput{}, agent.Plan{}, memory.Notes{}},
			}))
			require.NoError(t, run.Reply(r.Ctx, "", "yes"))
			awaitPause(t, run, "SHOP_TOKEN")

			require.NoError(t, run.ResumeWithCurrentHarness(r.Ctx))
			result := r.Result(run)
			require.Equal(t, harness.Completed, result.Status, result.Error)
			last := llm.Requests()[1]
			assert.Contains(t, last.Instructions, "Be new.")
			assert.NotContains(t, last.Instructions, "Be old.")
			assert.Equal(t, []string{"request_input", "update_plan"}, last.Tools, "it has gained a tool that it was not granted")
		})
	}
}

func TestAWorkerThatHasBoundTheSavedHarnessDropsItForTheCurrentOne(t *testing.T) {
	t.Parallel()
	ask := fakellm.CallTool("request_input", `{"question":"Go on?"}`)
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(ask, ask, fakellm.Say("Done.")))
	asks := []harness.Ability{agent.RequestInput{}}
	r := temporaltest.New(t, belay.WorkerOptions{
		Providers: llm.Providers(), Harnesses: []harness.Definition{{ID: "test", Instructions: "Be old.", Abilities: asks}},
	})
	run := r.Begin(belay.Request{Harness: "test", Model: "openai/fake"})
	r.Await(run, harness.InputRequested, 1)
	redeploy(r, setHarness(harness.Definition{Instructions: "Be new.", Abilities: asks}))
	require.NoError(t, run.Reply(r.Ctx, "", "yes"))
	r.Await(run, harness.InputRequested, 2)

	require.NoError(t, run.ResumeWithCurrentHarness(r.Ctx))
	require.NoError(t, run.Reply(r.Ctx, "", "yes"))
	require.Equal(t, harness.Completed, r.Result(run).Status)
	assert.Contains(t, llm.Requests()[1].Instructions, "Be old.")
	assert.Contains(t, llm.Requests()[2].Instructions, "Be new.")
}

func TestARunPausesIfTheCurrentHarnessCannotTakeItOver(t *testing.T) {
	t.Parallel()
	asks := []harness.Ability{agent.RequestInput{}}
	for detail, change := range map[string]func(*belay.WorkerOptions){
		`no harness "test"`: func(o *belay.WorkerOptions) { o.Harnesses = nil },
		"another driver":    setHarness(harness.Definition{Abilities: asks, Driver: harness.Driver{Name: "team"}}),
		"no provider":       setHarness(harness.Definition{Abilities: asks, Models: map[string]harness.Model{"critic": {Name: "gone/model"}}}),
	} {
		t.Run(detail, func(t *testing.T) {
			t.Parallel()
			r, run, _ := askingRun(t, harness.Definition{Abilities: asks}, belay.Request{})
			redeploy(r, change)
			require.NoError(t, run.ResumeWithCurrentHarness(r.Ctx))
			require.NoError(t, run.Reply(r.Ctx, "", "yes"))
			awaitPause(t, run, detail)

			redeploy(r, setHarness(harness.Definition{Abilities: asks}))
			assert.Equal(t, harness.Completed, r.Result(run).Status)
		})
	}
}

func TestAHarnessThatCameWithTheRequestHasNoCurrentOne(t *testing.T) {
	t.Parallel()
	r := temporaltest.New(t, belay.WorkerOptions{AllowManifests: true, Providers: temporaltest.Script(replies(call("request_input", "question", "Go on?")))})
	run := r.Begin(belay.Request{Definition: &harness.Definition{ID: "coder", Abilities: []harness.Ability{agent.RequestInput{}}}})
	r.Await(run, harness.InputRequested, 1)
	assert.ErrorContains(t, run.ResumeWithCurrentHarness(r.Ctx), "came with the run's request")
}
