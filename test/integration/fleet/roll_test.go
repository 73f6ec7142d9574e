package fleet_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/endpoint"
	"github.com/belay/belay/model/openai"
	"github.com/belay/belay/workflows"
)

// needs is an ability that can be bound only while its function returns nil, like an MCP server
// that needs a variable or a folder.
type needs func() error

func (needs) Describe() (harness.Description, error) { return harness.Description{ID: "server"}, nil }

func (n needs) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	return harness.Binding{}, n()
}

// ableWorker returns the options of a worker that can do everything that the tests of a roll
// ask for, and the counter of the payments that it makes.
func ableWorker(t *testing.T, llm *fakellm.Server) (belay.WorkerOptions, *atomic.Int32) {
	paid := new(atomic.Int32)
	pay := payTool(counting(paid))
	settle := graph.Function{Class: harness.Destructive, Run: func(context.Context, graph.State) (graph.State, error) {
		paid.Add(1)
		return nil, nil
	}}
	return belay.WorkerOptions{
		Confinement: &belay.Confinement{}, Providers: llm.Providers(), StateDir: t.TempDir(),
		Harnesses: []harness.Definition{
			{ID: "test", Abilities: []harness.Ability{pay, needs(func() error { return nil })}},
			{ID: "helper", Abilities: []harness.Ability{pay}},
			{ID: "driven", Abilities: []harness.Ability{pay}, Driver: harness.Driver{Name: "own"}},
		},
		Functions: map[string]graph.Function{"settle": settle},
		Builders: map[string]graph.Builder{"pass": func(context.Context, graph.State) (graph.Graph, error) {
			return graph.Graph{Nodes: []graph.Node{{ID: "p", Tool: "pay"}, {ID: "s", Set: map[string]string{"paid": "true"}}}}, nil
		}},
		Drivers: []workflows.Driver{{Name: "own", Drive: func(run *workflows.Run) (workflows.Text, error) {
			_, err := run.CallTool("pay", workflows.Literal("{}"))
			return workflows.Literal("Done."), err
		}}},
	}, paid
}

func oneNode(n graph.Node) belay.Request {
	n.ID = "n"
	return belay.Request{Harness: "test", Graph: &graph.Graph{Nodes: []graph.Node{n}}}
}

// shortcoming is a way in which one worker can differ from an able one, with a run that it
// then cannot serve, and what that run says while it has no other worker.
type shortcoming struct {
	cause   func(*belay.WorkerOptions, *fakellm.Server)
	request belay.Request
	detail  string
}

func withAbilities(abilities ...harness.Ability) func(*belay.WorkerOptions, *fakellm.Server) {
	return func(o *belay.WorkerOptions, _ *fakellm.Server) {
		o.Harnesses = []harness.Definition{{ID: "test", Abilities: abilities}}
	}
}

var shortcomings = map[string]shortcoming{
	"a wrong key": {func(o *belay.WorkerOptions, llm *fakellm.Server) {
		o.Providers = map[string]model.Provider{"openai": openai.New(openai.Options{BaseURL: llm.URL + "/v1", APIKey: "wrong"})}
	}, belay.Request{Harness: "test"}, "key"},
	"no provider": {func(o *belay.WorkerOptions, _ *fakellm.Server) {
		o.Providers = map[string]model.Provider{"openai": nil}
	}, belay.Request{Harness: "test"}, "no provider"},
	"no harness": {withAbilities(), belay.Request{Harness: "helper"}, `no harness "helper"`},
	"an ability that cannot start": {
		withAbilities(needs(func() error { return errors.New("TOKEN is not set") })), belay.Request{Harness: "test"}, "TOKEN is not set",
	},
	"no driver":          {func(o *belay.WorkerOptions, _ *fakellm.Server) { o.Drivers = nil }, belay.Request{Harness: "driven"}, `no driver "own"`},
	"no tool for a node": {withAbilities(needs(func() error { return nil })), oneNode(graph.Node{Tool: "pay"}), `no tool "pay"`},
	"no harness for a node": {func(o *belay.WorkerOptions, _ *fakellm.Server) {
		o.Harnesses = o.Harnesses[:1]
	}, oneNode(graph.Node{Agent: &graph.Agent{Prompt: "Pay.", Harness: "helper"}}), `no harness "helper"`},
	"no function": {func(o *belay.WorkerOptions, _ *fakellm.Server) { o.Functions = nil }, oneNode(graph.Node{Function: "settle"}), `no function "settle"`},
	"no builder": {
		func(o *belay.WorkerOptions, _ *fakellm.Server) { o.Builders = nil },
		oneNode(graph.Node{Repeat: &graph.Repeat{Build: "pass", While: "!has(state.paid)", MaxIterations: 2}}), `no builder "pass"`,
	},
}

// unableFleet returns a rig whose one worker has a shortcoming. StartWorker adds an able one.
func unableFleet(t *testing.T, s shortcoming) (r *temporaltest.Rig, unable belay.WorkerOptions, request belay.Request, paid *atomic.Int32) {
	llm := fakellm.Start(t, fakellm.Options{AllowViolations: true}, fakellm.ByRound(fakellm.CallTool("pay", "{}"), fakellm.Say("Done.")))
	able, paid := ableWorker(t, llm)
	unable = able
	s.cause(&unable, llm)
	r = temporaltest.New(t, unable)
	r.Options = able
	s.request.Model, s.request.Approve = "openai/fake", approvals.AllowAll
	return r, unable, s.request, paid
}

func awaitPause(t *testing.T, run *belay.Run, detail string) {
	t.Helper()
	eventually(t, "the run is paused for: "+detail, func() bool {
		info := info(t, run)
		require.Nil(t, info.Result)
		return info.Paused != nil && strings.Contains(info.Paused.Detail, detail)
	})
}

func TestOneWorkersShortcomingEndsNoRunThatAnotherCanServe(t *testing.T) {
	t.Parallel()
	const runs = 6
	for name, s := range shortcomings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _, request, paid := unableFleet(t, s)
			r.StartWorker()
			var open []*belay.Run
			for range runs {
				open = append(open, r.Begin(request))
			}
			for _, run := range open {
				result := r.Result(run)
				require.Equal(t, harness.Completed, result.Status, result.Error)
				summary := info(t, run).Summary
				assert.Less(t, summary.FinishedAt.Sub(summary.CreatedAt), 2*time.Minute)
			}
			assert.EqualValues(t, runs, paid.Load())
		})
	}
}

func TestARunSaysWhatItsWorkerLacksUntilAnAbleOneStarts(t *testing.T) {
	t.Parallel()
	for name, s := range shortcomings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, unable, request, paid := unableFleet(t, s)
			able := r.Options
			redeploy(r, func(*belay.WorkerOptions) {})
			redeploy(r, func(o *belay.WorkerOptions) { *o = unable })
			run := r.Begin(request)
			awaitPause(t, run, s.detail)

			redeploy(r, func(o *belay.WorkerOptions) { *o = able })
			result := r.Result(run)
			require.Equal(t, harness.Completed, result.Status, result.Error)
			assert.EqualValues(t, 1, paid.Load())
		})
	}
}

func TestANameThatNoWorkerHasFailsANewRunAtOnce(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"no provider", "no harness", "no driver", "no tool for a node", "no harness for a node", "no function", "no builder"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _, request, _ := unableFleet(t, shortcomings[name])
			result := r.Result(r.Begin(request))
			assert.Equal(t, harness.Failed, result.Status)
			assert.Contains(t, result.Error, shortcomings[name].detail)
		})
	}
}

func TestAWrongPathPausesANewRunOnlyDuringARoll(t *testing.T) {
	t.Parallel()
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.Say("Done.")))
	setPath := func(path string) func(*belay.WorkerOptions) {
		return func(o *belay.WorkerOptions) {
			o.Endpoints = map[string]endpoint.Config{"own": {API: "openai", BaseURL: llm.URL + path, KeyCommand: endpoint.Command{"echo", fakellm.Key}}}
		}
	}
	options := offering(harness.Definition{}, replies())
	setPath("/v9")(&options)
	r := temporaltest.New(t, options)
	request := belay.Request{Harness: "test", Model: "own/fake"}
	assert.Equal(t, harness.ReasonModelError, r.Result(r.Begin(request)).Reason)

	redeploy(r, setPath("/v8"))
	run := r.Begin(request)
	awaitPause(t, run, "404")
	redeploy(r, setPath("/v1"))
	assert.Equal(t, harness.Completed, r.Result(run).Status)
}

func TestACancelEndsACommandEvenIfAnotherAbilityCannotStart(t *testing.T) {
	t.Parallel()
	workspace := t.TempDir()
	var removed atomic.Bool
	options := confined(replies(shell("for i in $(seq 600); do echo >> pulse; sleep 0.1; done")), belay.Confinement{WorkspaceRoots: []string{workspace}})
	coder := &options.Harnesses[0]
	coder.Abilities = slices.Insert(coder.Abilities, 0, harness.Ability(needs(func() error {
		if removed.Load() {
			return errors.New("TOKEN is not set")
		}
		return nil
	})))
	r := temporaltest.New(t, options)
	s := sharedRoot{r, r.Begin(belay.Request{Workspace: workspace, Approve: approvals.AllowAll}), workspace}
	eventually(t, "the command runs", func() bool { return s.beats(glance) })

	redeploy(r, func(*belay.WorkerOptions) { removed.Store(true) })
	awaitPause(t, s.run, "TOKEN is not set")
	require.NoError(t, s.run.Cancel(r.Ctx))
	assert.Equal(t, harness.Cancelled, r.Result(s.run).Status)
	assert.False(t, s.beats(time.Second))
}

func TestACallWaitsForAWorkerThatHasItsTool(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]belay.Request{
		"a model's call":    {Harness: "test"},
		"a node's tool":     oneNode(graph.Node{Tool: "pay"}),
		"a node's function": oneNode(graph.Node{Function: "settle"}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("pay", "{}"), fakellm.Say("Done.")))
			able, paid := ableWorker(t, llm)
			r := temporaltest.New(t, able)
			request.Model = "openai/fake"
			run := r.Begin(request)
			r.Await(run, harness.ApprovalRequested, 1)

			redeploy(r, func(o *belay.WorkerOptions) { o.Harnesses, o.Functions = []harness.Definition{{ID: "test"}}, nil })
			require.NoError(t, run.Approve(r.Ctx, ""))
			awaitPause(t, run, "has no tool")

			redeploy(r, func(o *belay.WorkerOptions) { *o = able })
			assert.Equal(t, harness.Completed, r.Result(run).Status)
			assert.EqualValues(t, 1, paid.Load())
		})
	}
}
