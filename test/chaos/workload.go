package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/test/chaos/caller"
	"github.com/belay/belay/test/chaos/check"
	"github.com/belay/belay/test/chaos/outside"
	"github.com/belay/belay/test/chaos/settings"
)

// plan is a job, and what the operator will do to it.
type plan struct {
	check.Job
	request belay.Request
	// cues holds what the operator does when a model call or a tool call starts:
	// "steer", "follow_up" or "cancel". The key is the number of calls that started
	// before it.
	cues map[int]string
	// scripts holds the job's scripts, by name.
	scripts map[string]script
	// afterFailure, if set, describes the run that continues the job when it has failed.
	afterFailure *check.Job
	// calls is the input of the job's Caller, if it has one.
	calls caller.Plan
	// awaitsNotice makes the operator leave the job's first request open until a notice tells of it.
	awaitsNotice bool

	random *rand.Rand
	gates  []outside.Gate
	named  int
}

// blankPlan returns what every job starts from.
func blankPlan(seed uint64, n int) *plan {
	id, name := fmt.Sprint("job-", n), string(fakellm.APIs[n%len(fakellm.APIs)])+"/fake"
	return &plan{
		Job:     check.Job{ID: id, User: "default", Endings: []string{"completed/answered"}},
		request: belay.Request{ID: id, Model: name, Prices: map[string]budgets.Price{name: {Input: settings.Price, Output: settings.Price}}},
		cues:    map[int]string{}, scripts: map[string]script{}, random: rand.New(rand.NewPCG(seed, uint64(n)+2)),
	}
}

// newPlan returns the nth job of a seed for a fleet, and for the newest release of its workers.
func newPlan(seed uint64, n, release int) *plan {
	p := blankPlan(seed, n)
	p.request.Harness, p.awaitsNotice = fmt.Sprint("release-", release), n%5 == 1
	p.request.Grants = harness.Grants{Tools: []string{"repeatable", "reconcilable", "neither", "task", "request_input"}}
	p.gates = []outside.Gate{
		outside.Free, outside.Free, outside.Free, outside.Approved, outside.Approved, outside.Refused, outside.Forbidden, outside.Ungranted,
	}
	// The periods have no common factor, so that every combination occurs.
	const period = 23
	kind := n % 9
	fails, isCalled := map[int]caller.Failure{7: caller.DuringACall, 12: caller.AtTheEnd, 18: caller.Never}[n%period]
	if isCalled {
		kind = 0
	}
	// Jobs that share a quota follow each other, so that they compete for it.
	switch n % period {
	case 0, 1, 2:
		p.User, p.Quota.RunsAtOnce = settings.QueuedUser, settings.RunsAtOnce
	case 4, 5, 6:
		p.User, p.Quota.TokensPerDay = fmt.Sprint("metered-", n/period), settings.TokensPerDay
		p.Endings = append(p.Endings, cancelled)
	}
	switch kind {
	case 0, 7:
		p.converse(n, 0)
	case 1, 4:
		p.converse(n, 2)
	case 2:
		p.request.Graph = new(p.graph())
		p.awaitsNotice = false // The loser of the race withdraws its request, and Belay then drops the notice.
	case 3:
		p.request.Harness = "forgetful"
		p.converse(n, 0)
	case 5:
		p.request.Graph = new(graph.New("planned", p.plannerNode()))
	case 6:
		p.request.Harness, p.request.Input = "team", p.teamScript()
	case 8:
		p.failAndContinue()
		return p
	}
	switch n % 7 {
	case 1, 4:
		p.tighten()
	case 3:
		p.cancelAt(1 + p.random.IntN(8))
	}
	if isCalled {
		p.addCaller(fails)
	}
	return p
}

const cancelled = "cancelled/cancelled"

// cancelAt has the operator cancel the job at a cue.
func (p *plan) cancelAt(cue int) {
	p.cues[cue], p.Endings = "cancel", append(p.Endings, cancelled)
}

func (p *plan) nameEffect() string {
	p.named++
	return fmt.Sprintf("%s.%d", p.ID, p.named)
}

// converse makes the nth job an agent, with subagents to the given depth.
func (p *plan) converse(n, depth int) {
	if n%7 == 0 {
		p.gates, p.request.Approve = p.gates[:1], approvals.AllowAll
		p.request.Input = p.script(4, min(depth, 1))
		p.Effects = nil // No operator is there to retry an unknown effect.
		return
	}
	p.request.Input = p.script(3+p.random.IntN(3), depth)
	for _, mode := range []string{"steer", "follow_up", "steer"} {
		p.cues[p.random.IntN(12)] = mode
	}
}

// tighten gives the job a budget that it is likely to use up.
func (p *plan) tighten() {
	p.Endings, p.Effects = append(p.Endings, "stopped/budget_exhausted"), nil
	tokens := 2000 + p.random.IntN(3000)
	switch limits, kind := &p.request.Budgets, p.random.IntN(3); {
	case kind == 0:
		p.Limits.Tokens, limits.Tokens = tokens, &tokens
	case kind == 1:
		limits.Cost = new(settings.Price * budgets.Money(tokens) / 1e6)
		p.Limits.Cost = float64(*limits.Cost) / float64(budgets.Dollar)
	case p.request.Graph == nil:
		p.Limits.ToolCalls = 2 + p.random.IntN(4)
		limits.ToolCalls = new(p.Limits.ToolCalls)
		fallthrough
	default:
		p.Limits.ModelCalls = 2 + p.random.IntN(5)
		limits.ModelCalls = new(p.Limits.ModelCalls)
	}
}

// effect returns a call that acts on the outside.
func (p *plan) effect(gates []outside.Gate) (tool string, args outside.Args) {
	args = outside.Args{Effect: p.nameEffect(), Job: p.ID, Gate: pick(p.random, gates...)}
	switch args.Gate {
	case outside.Free, outside.Approved, outside.Deferred:
		p.Effects = append(p.Effects, args.Effect)
	case outside.Ungranted:
		return "ungranted", args
	}
	return pick(p.random, "repeatable", "reconcilable", "neither"), args
}

// add adds a script to the job, and returns its name.
func (p *plan) add(s script) string {
	name := fmt.Sprint(p.ID, "-script-", len(p.scripts))
	p.scripts[name] = s
	return name
}

// script adds rounds of effects and questions, and returns their name. If depth is above
// zero, one round starts subagents that run in parallel.
func (p *plan) script(rounds, depth int) string {
	s := make([][]fakellm.Call, rounds)
	for i := range s {
		for range 1 + p.random.IntN(2) {
			tool, args := p.effect(p.gates)
			s[i] = append(s[i], fakellm.Call{Name: tool, Arguments: encode(args)})
		}
		if p.random.IntN(5) == 0 && p.request.Approve.Attended() {
			s[i] = append(s[i], fakellm.Call{Name: "request_input", Arguments: encode(map[string]string{"question": fmt.Sprint("Which ", p.named, "?")})})
		}
	}
	if depth > 0 {
		var tasks []fakellm.Call
		for _, depth := range []int{0, depth - 1} {
			tasks = append(tasks, fakellm.Call{Name: "task", Arguments: encode(map[string]string{"prompt": p.script(1, depth)})})
		}
		s = slices.Insert(s, p.random.IntN(rounds), tasks)
	}
	return p.add(script{rounds: s})
}

// teamScript adds the script of a leader who gives each member a task.
func (p *plan) teamScript() string {
	return p.add(script{orders: fmt.Sprintf(`{"delegate": [{"member": "ann", "task": %q}, {"member": "bob", "task": %q}]}`, p.script(2, 0), p.script(1, 0))})
}

// passingGates are for the nodes of a graph, which a denial would fail.
var passingGates = []outside.Gate{outside.Free, outside.Free, outside.Approved}

func (p *plan) toolNode(id string) graph.Node {
	tool, args := p.effect(passingGates)
	return graph.Tool(id, tool, args)
}

// plannerNode returns a node whose planner writes two effects and an agent.
func (p *plan) plannerNode() graph.Node {
	toolStep := func(id string, after ...string) graph.Step {
		tool, args := p.effect(passingGates)
		return graph.Step{ID: id, Use: tool + "@1", Args: []byte(encode(args)), DependsOn: after}
	}
	steps := []graph.Step{
		toolStep("first"),
		{ID: "agent", Use: "helper@1", Args: []byte(encode(map[string]string{"prompt": p.script(1, 0)}))},
		toolStep("last", "first", "agent"),
	}
	return graph.Node{ID: "plan", Plan: &graph.Planner{
		Goal:    p.add(script{orders: encode(graph.Revision{Steps: steps})}),
		Catalog: []graph.Entry{{Tool: "repeatable"}, {Tool: "reconcilable"}, {Tool: "neither"}, {Name: "helper", Description: "It helps.", Agent: &graph.Agent{}}},
	}}
}

// failAndContinue makes the job a graph that fails inside a nested graph, because the
// operator denies a call. The operator then continues it, and approves that call.
func (p *plan) failAndContinue() {
	tool, args := p.effect([]outside.Gate{outside.Deferred})
	p.request.Graph = new(graph.New("continued",
		p.toolNode("first"),
		graph.Ask("agent", p.script(1, 0)),
		graph.Nested("inner", p.toolNode("before"), graph.Tool("denied", tool, args).After("before"), p.toolNode("after").After("denied")).After("first", "agent"),
		graph.Ask("beside", p.script(2, 0)).After("first"),
		p.toolNode("last").After("inner", "beside"),
	))
	p.afterFailure = &check.Job{ID: p.ID + "-continued", Endings: p.Endings}
	// Any other ending, such as a cancel at a quota, stays possible.
	p.Endings = append([]string{"failed/" + graph.ReasonStepFailed}, p.Endings[1:]...)
}

// graph returns a graph with agents, branches, a loop and a race.
func (p *plan) graph() graph.Graph {
	node := p.toolNode
	tool, pass := p.effect(p.gates[:1])
	p.Effects = []string{pass.Effect + ".0", pass.Effect + ".1"}
	pass.Effect += ".${state.passes}"

	g := graph.New("chaos",
		node("first"),
		graph.Ask("agent", p.script(2, 0)).After("first"),
		graph.Parallel("fan", node("left"), node("right"), graph.Ask("helper", p.script(1, 0))).After("first"),
		graph.While("loop", "state.passes < 2", 2,
			graph.Tool("pass", tool, pass), graph.Set("next", "passes", "state.passes + 1").After("pass")),
		node("last").After("agent", "fan", "loop", "race"),
	)
	certain := p.Effects
	g.Nodes = append(g.Nodes, node("hare"), graph.Ask("tortoise", p.script(1, 0)),
		graph.Set("race", "raced", "true").After("hare", "tortoise").Joining(graph.Any))
	p.Effects = certain
	g.State, g.AdmissionLimit = graph.State{"passes": []byte("0")}, pick(p.random, 2, 16)
	return g
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
