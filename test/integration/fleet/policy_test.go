package fleet_test

import (
	"cmp"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

type payment struct {
	To string `json:"to,omitempty"`
}

func payTool(run func(context.Context) error, options ...harness.ToolOption) harness.Tool {
	return harness.NewTool("pay", "Pay.", harness.Destructive,
		func(ctx context.Context, _ payment) (string, error) { return "paid", run(ctx) }, options...)
}

func counting(n *atomic.Int32) func(context.Context) error {
	return func(context.Context) error { n.Add(1); return nil }
}

// offering returns the options of a confined worker whose only harness, "test", is def.
func offering(def harness.Definition, s script.Script) belay.WorkerOptions {
	def.ID = "test"
	options := confined(s, belay.Confinement{})
	options.Harnesses = []harness.Definition{def}
	return options
}

// redeploy replaces the rig's worker with one whose options have been changed.
func redeploy(r *temporaltest.Rig, change func(*belay.WorkerOptions)) {
	r.Worker.Stop()
	change(&r.Options)
	r.StartWorker()
}

func setPolicy(rules ...approvals.Rule) func(*belay.WorkerOptions) {
	return func(o *belay.WorkerOptions) { o.Confinement = &belay.Confinement{Policy: rules} }
}

var denyPayments = setPolicy(approvals.Rule{Tool: "pay", Action: approvals.Deny})

// outcomes waits for a run to end, and gives "ok" or the kind of the failure of each of its
// calls to a tool.
func outcomes(t *testing.T, r *temporaltest.Rig, run *belay.Run, tool string) (kinds []string) {
	t.Helper()
	for _, result := range temporaltest.All[harness.ToolResult](t, r.Events(run), harness.ToolFinished) {
		if result.Name == tool {
			kinds = append(kinds, cmp.Or(result.Error, &harness.Failure{Kind: "ok"}).Kind)
		}
	}
	return kinds
}

func TestANewPolicyOrGrantStopsACallThatWasWaitingForApproval(t *testing.T) {
	t.Parallel()
	changes := map[string]func(*belay.WorkerOptions){
		"policy": denyPayments,
		"grants": func(o *belay.WorkerOptions) { o.Grants = harness.Grants{Tools: []string{"task"}} },
	}
	node := func(n graph.Node) belay.Request {
		return belay.Request{Graph: &graph.Graph{Name: "g", Nodes: []graph.Node{n}}}
	}
	for kind, request := range map[string]belay.Request{
		"an agent":        {},
		"a tool node":     node(graph.Node{ID: "n", Tool: "pay"}),
		"a graph's child": node(graph.Node{ID: "n", Agent: &graph.Agent{Prompt: "Pay.", Harness: "test"}}),
	} {
		for name, change := range changes {
			t.Run(name+" for "+kind, func(t *testing.T) {
				t.Parallel()
				var paid atomic.Int32
				r := temporaltest.New(t, offering(harness.Definition{Abilities: []harness.Ability{payTool(counting(&paid)), agent.Subagents{}}}, replies(call("pay"))))
				request := request
				request.Harness = "test"
				run := r.Begin(request)
				r.Await(run, harness.ApprovalRequested, 1)

				redeploy(r, change)
				require.NoError(t, run.Approve(r.Ctx, ""))
				assert.Equal(t, []string{harness.FailDenied}, outcomes(t, r, run, "pay"))
				assert.Zero(t, paid.Load())
			})
		}
	}
}

func TestARuleForAClassBindsAGraphsFunction(t *testing.T) {
	t.Parallel()
	options, paid := ableWorker(t, fakellm.Start(t, fakellm.Options{}, fakellm.ByRound()))
	setPolicy(approvals.Rule{Class: harness.Destructive, Action: approvals.Deny})(&options)
	r := temporaltest.New(t, options)
	request := oneNode(graph.Node{Function: "settle"})
	request.Model, request.Approve = "openai/fake", approvals.AllowAll
	assert.Contains(t, r.Result(r.Begin(request)).Error, "the workers' policy")
	assert.Zero(t, paid.Load())
}

func TestAnOpenGraphGoesOnWithoutWhatTheOperatorHasTakenAway(t *testing.T) {
	t.Parallel()
	options := offering(harness.Definition{Abilities: []harness.Ability{payTool(counting(new(atomic.Int32)))}}, replies())
	options.Confinement = &belay.Confinement{AllowNetwork: true, Sandbox: harness.SandboxOff}
	r := temporaltest.New(t, options)
	run := r.Begin(belay.Request{Harness: "test", AllowNetwork: true, Sandbox: harness.SandboxOff, Graph: &graph.Graph{Nodes: []graph.Node{
		{ID: "pay", Tool: "pay"},
		{ID: "report", DependsOn: []string{"pay"}, Agent: &graph.Agent{Prompt: "Report."}},
	}}})
	r.Await(run, harness.ApprovalRequested, 1)

	redeploy(r, setPolicy())
	require.NoError(t, run.Approve(r.Ctx, ""))
	result := r.Result(run)
	assert.Equal(t, harness.Completed, result.Status, result.Error)
}

func TestANewPolicyClosesTheExpiredRequestOfACallThatItDenies(t *testing.T) {
	t.Parallel()
	def := harness.Definition{Abilities: []harness.Ability{payTool(counting(new(atomic.Int32))), agent.RequestInput{}}}
	r := temporaltest.New(t, offering(def, replies(call("pay"), call("request_input", "question", "What now?"))))
	run := r.Begin(belay.Request{Harness: "test", ApprovalTimeout: 3 * time.Second})
	r.Await(run, harness.ApprovalRequested, 1)
	redeploy(r, denyPayments)

	r.Await(run, harness.InputRequested, 1)
	assert.Len(t, info(t, run).Pending, 1)
}

func TestANewPolicyKeepsAnInterruptedCallFromRunningAgain(t *testing.T) {
	t.Parallel()
	notApplied := harness.Reconcile(func(context.Context, payment) (harness.Output, error) { return harness.Output{}, harness.ErrNotApplied })
	applied := harness.Reconcile(func(context.Context, payment) (harness.Output, error) { return harness.Output{Text: "paid"}, nil })
	for name, c := range map[string]struct {
		option  harness.ToolOption
		outcome string
	}{
		"one that did not happen": {notApplied, harness.FailDenied},
		"one that happened":       {applied, "ok"},
		"a repeatable one":        {harness.Repeatable(), harness.FailUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var started atomic.Int32
			pay := payTool(func(ctx context.Context) error {
				if started.Add(1) == 1 {
					<-ctx.Done()
				}
				return ctx.Err()
			}, c.option)
			r := temporaltest.New(t, offering(harness.Definition{Abilities: []harness.Ability{pay}}, replies(call("pay"))))
			run := r.Begin(belay.Request{Harness: "test", Approve: approvals.AllowAll})
			eventually(t, "the call runs", func() bool { return started.Load() == 1 })

			redeploy(r, denyPayments)
			assert.Equal(t, []string{c.outcome}, outcomes(t, r, run, "pay"))
			assert.EqualValues(t, 1, started.Load())
		})
	}
}

func TestApprovingOneRuleForTheSessionDoesNotAnswerTheOtherPolicy(t *testing.T) {
	t.Parallel()
	askAll := approvals.Rule{Tool: "pay", Action: approvals.Ask}
	askStrangers := approvals.Rule{Tool: "pay", When: `args.to == "stranger"`, Action: approvals.Ask}
	for name, c := range map[string]struct{ operator, own approvals.Rule }{
		"the operator's is wider": {askAll, askStrangers},
		"the harness's is wider":  {askStrangers, askAll},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var paid atomic.Int32
			options := offering(harness.Definition{
				Abilities: []harness.Ability{payTool(counting(&paid))},
				Policies:  []approvals.Policy{approvals.Rules{c.own, {Tool: "pay", Action: approvals.Allow}}},
			}, replies(call("pay", "to", "ann"), call("pay", "to", "bob"), call("pay", "to", "stranger")))
			setPolicy(c.operator)(&options)
			r := temporaltest.New(t, options)
			run := r.Begin(belay.Request{Harness: "test"})
			r.Await(run, harness.ApprovalRequested, 1)
			require.NoError(t, run.Approve(r.Ctx, "", belay.ForSession()))

			second := temporaltest.Data[harness.Request](t, r.Await(run, harness.ApprovalRequested, 2))
			assert.Contains(t, second.Reason, "the workers' policy")
			assert.EqualValues(t, 2, paid.Load())
		})
	}
}
