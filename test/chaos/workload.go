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
	"github.com/belay/belay/test/chaos/check"
	"github.com/belay/belay/test/chaos/outside"
)

// price is the price of a million tokens.
const price = budgets.Dollar

// plan is a job, and what the operator will do to it.
type plan struct {
	check.Job
	request belay.Request
	// cues holds what the operator does when a model call or a tool call starts:
	// "steer", "follow_up" or "cancel". The key is the number of calls that started
	// before it.
	cues map[int]string

	random *rand.Rand
	gates  []outside.Gate
	named  int
}

// newPlan returns the nth job of a seed.
func newPlan(seed uint64, n int) *plan {
	id, api := fmt.Sprint("job-", n), fakellm.APIs[n%len(fakellm.APIs)]
	p := &plan{
		Job: check.Job{ID: id, Endings: []string{"completed/answered"}},
		request: belay.Request{
			ID: id, Harness: "chaos", Model: string(api) + "/fake",
			Prices: map[string]budgets.Price{string(api) + "/fake": {Input: price, Output: price}},
			Grants: harness.Grants{Tools: []string{"repeatable", "reconcilable", "neither", "task", "request_input"}},
		},
		cues: map[int]string{}, random: rand.New(rand.NewPCG(seed, uint64(n)+2)),
		gates: []outside.Gate{
			outside.Free, outside.Free, outside.Free, outside.Approved, outside.Approved, outside.Refused, outside.Forbidden, outside.Ungranted,
		},
	}
	// The periods have no common factor, so that every combination occurs.
	switch twist := n % 7; {
	case n%3 == 2:
		p.request.Graph = new(p.graph())
	case twist == 0:
		p.gates, p.request.Approve = p.gates[:1], approvals.AllowAll
		p.request.Input = p.script(4, n%3).String()
		p.Effects = nil // No operator is there to retry an unknown effect.
	default:
		p.request.Input = p.script(3+p.random.IntN(3), n%3*2).String()
		for _, mode := range []string{"steer", "follow_up", "steer"} {
			p.cues[p.random.IntN(12)] = mode
		}
	}
	switch n % 7 {
	case 1, 4:
		p.tighten()
	case 3:
		p.cues[1+p.random.IntN(8)] = "cancel"
		p.Endings = append(p.Endings, "cancelled/cancelled")
	}
	return p
}

// tighten gives the job a budget that it is likely to use up.
func (p *plan) tighten() {
	p.Endings, p.Effects = append(p.Endings, "stopped/budget_exhausted"), nil
	switch limits := &p.request.Budgets; {
	case p.random.IntN(2) == 0:
		p.Limits.Tokens = 1500 + p.random.IntN(2000)
		limits.Tokens = new(p.Limits.Tokens)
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
	p.named++
	args = outside.Args{Effect: fmt.Sprintf("%s.%d", p.ID, p.named), Job: p.ID, Gate: pick(p.random, gates...)}
	switch args.Gate {
	case outside.Free, outside.Approved:
		p.Effects = append(p.Effects, args.Effect)
	case outside.Ungranted:
		return "ungranted", args
	}
	return pick(p.random, "repeatable", "reconcilable", "neither"), args
}

// script returns rounds of effects and questions. If depth is above zero, one round
// starts subagents that run in parallel.
func (p *plan) script(rounds, depth int) script {
	s := make(script, rounds)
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
			tasks = append(tasks, fakellm.Call{Name: "task", Arguments: encode(map[string]string{"prompt": p.script(1, depth).String()})})
		}
		s = slices.Insert(s, p.random.IntN(rounds), tasks)
	}
	return s
}

// graph returns a graph with agents, branches, a loop and a race.
func (p *plan) graph() graph.Graph {
	// A denial would fail the node.
	node := func(id string) graph.Node {
		tool, args := p.effect([]outside.Gate{outside.Free, outside.Free, outside.Approved})
		return graph.Tool(id, tool, args)
	}
	tool, pass := p.effect(p.gates[:1])
	p.Effects = []string{pass.Effect + ".0", pass.Effect + ".1"}
	pass.Effect += ".${state.passes}"

	g := graph.New("chaos",
		node("first"),
		graph.Ask("agent", p.script(2, 0).String()).After("first"),
		graph.Parallel("fan", node("left"), node("right"), graph.Ask("helper", p.script(1, 0).String())).After("first"),
		graph.While("loop", "state.passes < 2", 2,
			graph.Tool("pass", tool, pass), graph.Set("next", "passes", "state.passes + 1").After("pass")),
		node("last").After("agent", "fan", "loop", "race"),
	)
	certain := p.Effects
	g.Nodes = append(g.Nodes, node("hare"), graph.Ask("tortoise", p.script(1, 0).String()),
		graph.Set("race", "raced", "true").After("hare", "tortoise").Joining(graph.Any))
	p.Effects = certain
	g.State, g.AdmissionLimit = graph.State{"passes": []byte("0")}, pick(p.random, 2, 16)
	return g
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
