package graphs

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

// goOn waits for a run to end without completing, and continues it.
func (d *desk) goOn(run *belay.Run, req belay.Request) *belay.Run {
	d.t.Helper()
	require.NotEqual(d.t, harness.Completed, d.Result(run).Status)
	next, err := run.Continue(d.Ctx, req)
	require.NoError(d.t, err)
	return next
}

// refusal waits for a run to end, and returns why it cannot be continued.
func (d *desk) refusal(run *belay.Run, req belay.Request) string {
	d.t.Helper()
	d.Result(run)
	_, err := run.Continue(d.Ctx, req)
	require.ErrorIs(d.t, err, belay.ErrInvalid)
	return err.Error()
}

func (d *desk) unresolved(run *belay.Run) []harness.Request {
	d.t.Helper()
	d.Result(run)
	info, err := run.Info(d.Ctx)
	require.NoError(d.t, err)
	return info.Unresolved
}

// cancelAt cancels a run once it has started a number of tool calls.
func (d *desk) cancelAt(run *belay.Run, calls int) {
	d.t.Helper()
	d.Await(run, harness.ToolStarted, calls)
	require.NoError(d.t, run.Cancel(d.Ctx))
}

func withGraph(t testing.TB, yaml string) belay.Request {
	return belay.Request{Graph: new(parse(t, yaml))}
}

func modelCalls(n int) belay.Request {
	return belay.Request{Budgets: budgets.Limits{ModelCalls: &n}}
}

func use(tool, text string) script.Reply {
	return script.Reply{ToolCalls: []script.Call{{Name: tool, Arguments: map[string]any{"word": text}}}}
}

func TestAContinuedGraphRunsOnlyWhatHasNotFinishedAtAnyDepth(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		d := newDeskOn(t, database(t), belay.WorkerOptions{}, script.Script{})
		first := d.run(parse(t, `
state: {n: 0}
nodes:
  - {id: pay, tool: send, args: {word: pay}}
  - {id: never, when: "false", tool: send, args: {word: never}}
  - {id: top, depends_on: [never], inputs_from: [pay], tool: attempt, args: {word: top}}
  - id: inner
    inputs_from: [top]
    sequence:
      - {id: book, tool: send, args: {word: book}}
      - id: loop
        repeat:
          while: state.n < 3
          max_iterations: 3
          nodes:
            - {id: charge, tool: send, args: {word: "charge${state.n}"}}
            - {id: ship, depends_on: [charge], tool: attempt, args: {word: "ship${state.n}"}, set: {n: state.n + 1}}
  - {id: last, inputs_from: [inner], tool: send, args: {word: "${state.pay.text} ${state.book.text} ${state.n}"}}
`), unattended)
		d.Result(first)
		d.open("top", "ship0")
		second := d.goOn(first, belay.Request{})
		assert.Contains(t, d.Result(second).Error, "pass 2: node ship failed")
		d.open("ship1", "ship2")
		third := d.goOn(second, belay.Request{})

		result := d.completes(third)
		assert.Equal(t, []string{"pay", "top", "book", "charge0", "ship0", "charge1", "ship1", "charge2", "ship2", "pay book 3"}, d.said())
		keptFrom := map[string]string{}
		for _, node := range result.Nodes {
			keptFrom[node.ID] = node.KeptFrom
		}
		assert.Equal(t, map[string]string{"pay": first.ID(), "never": first.ID(), "top": second.ID(), "inner": "", "last": ""}, keptFrom)
		d.leavesNothingOpen(third)
		assert.Contains(t, d.refusal(third, belay.Request{}), "has completed")
	})
}

func TestAContinuationThatGetsNowhereLosesNothing(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	const inner = `{id: inner, sequence: [{id: pay, tool: send, args: {word: pay}}, {id: ship, tool: attempt, args: {word: ship}}]`
	first := d.run(parse(t, `nodes: [`+inner+`}]`), unattended)
	neverBegun := d.goOn(first, belay.Request{Harness: "desk", Model: "absent/model"})
	blocked := withGraph(t, `nodes: [{id: gate, tool: attempt, args: {word: gate}}, `+inner+`, depends_on: [gate]}]`)
	blocked.Model = temporaltest.Scripted
	neverReached := d.goOn(neverBegun, blocked)

	assert.Contains(t, d.refusal(neverReached, withGraph(t, `nodes: [{id: other, set: {k: 1}}]`)), "node inner/pay has finished")
	_, err := neverBegun.Fork(d.Ctx, 1, belay.Request{})
	require.ErrorIs(t, err, belay.ErrInvalid)
	d.open("gate", "ship")
	d.completes(d.goOn(neverReached, belay.Request{}))
	assert.Equal(t, []string{"pay", "gate", "ship"}, d.said())
}

func TestARunIsContinuedOnlyOnce(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		d := newDeskOn(t, database(t), belay.WorkerOptions{}, script.Script{})
		first := d.run(graph.New("once", call("pay", "attempt", "pay")), unattended)
		d.Result(first)
		d.open("pay")

		var all sync.WaitGroup
		started := make(chan *belay.Run, 4)
		for _, id := range []string{"a", "b", "c", "d"} {
			all.Go(func() {
				if run, err := first.Continue(d.Ctx, belay.Request{ID: id}); err == nil {
					started <- run
				} else {
					assert.ErrorContains(t, err, "has already been continued")
					assert.ErrorIs(t, err, belay.ErrInvalid)
				}
			})
		}
		all.Wait()
		require.Len(t, started, 1)
		second := <-started
		d.completes(second)
		assert.Equal(t, second.ID(), d.goOn(first, belay.Request{ID: second.ID()}).ID(), "the same request again")
		info, err := first.Info(d.Ctx)
		require.NoError(t, err)
		assert.Equal(t, second.ID(), info.ContinuedAs)
		assert.Equal(t, []string{"pay"}, d.said())
	})
}

func TestACorrectedGraphMustLeaveFinishedNodesUnchanged(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	const original = `
state: {who: ann, what: typo}
nodes:
  - {id: pay, tool: send, args: {word: "pay ${state.who}"}}
  - {id: maybe, when: "1 > 2", tool: send, args: {word: maybe}}
  - id: inner
    depends_on: [pay]
    sequence:
      - {id: book, tool: send, args: {word: book}}
      - {id: ship, tool: attempt, args: {word: "ship ${state.what}"}}
`
	run := d.run(parse(t, original), unattended)
	for _, c := range [][3]string{
		{"pay ${", "repay ${", "node pay has finished, and the new graph changes it"},
		{"word: book", "word: cook", "node inner/book has finished, and the new graph changes it"},
		{"id: book", "id: cook", "node inner/book has finished, and the new graph removes it"},
		{"id: inner", "id: outer", "node inner/book has finished, and the new graph removes it"},
		{"who: ann", "who: bo", `node pay has finished, and the new graph changes "who"`},
	} {
		assert.Contains(t, d.refusal(run, withGraph(t, strings.Replace(original, c[0], c[1], 1))), c[2])
	}
	assert.Contains(t, d.refusal(run, belay.Request{Input: "Do more."}), "leave the task out")

	corrected := strings.NewReplacer("{who: ann, what: typo}", "{what: box}", "1 > 2", "2 > 1", "tool: attempt", "tool: send").Replace(original)
	d.completes(d.goOn(run, withGraph(t, corrected+`  - {id: added, depends_on: [inner], tool: send, args: {word: "thank ${state.who}"}}`)))
	assert.ElementsMatch(t, []string{"pay ann", "book", "maybe", "ship box", "thank ann"}, d.said())
}

func TestACallThatSucceededIsNotMadeAgainWhenItsNodeFailed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{Replies: []script.Reply{use("send", "mail"), {Text: "sent"}}})
	const yaml = `nodes: [{id: pay, tool: send, args: {word: pay}, set: {a: result.txet}}, {id: ask, agent: {prompt: Go.}, set: {b: result.txet}}]`
	unchanged := d.goOn(d.run(parse(t, yaml), unattended), belay.Request{})
	corrected := d.goOn(unchanged, withGraph(t, strings.ReplaceAll(yaml, "txet", "text")))
	result := d.completes(corrected)
	assert.JSONEq(t, `{"a": "pay", "b": "sent"}`, string(result.Output))
	assert.ElementsMatch(t, []string{"pay", "mail"}, d.said())
	assert.Zero(t, result.Budget.ModelCalls.Used)
	d.leavesNothingOpen(corrected)
}

func TestAReadOnlyCallIsMadeAgainWhenItsNodeFailed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	d.Result(d.goOn(d.run(parse(t, `nodes: [{id: read, tool: say, args: {word: read}, set: {a: result.output.absent}}]`)), belay.Request{}))
	assert.Equal(t, []string{"read", "read"}, d.said())
}

func TestPruningKeepsWhatAnOpenContinuationNeeds(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	inner := graph.Sequence("inner", call("pay", "send", "pay"), call("ship", "attempt", "ship"))
	first := d.run(graph.New("", inner), unattended)
	second := d.goOn(first, belay.Request{Graph: new(graph.New("", call("wait", "hold", "go"), inner.After("wait")))})
	d.Await(second, harness.ToolStarted, 1)
	pruned, err := d.Prune(d.Ctx, belay.PruneOptions{OlderThan: time.Nanosecond})
	require.NoError(t, err)
	assert.Equal(t, 1, pruned.Kept)
	d.open("go", "ship")
	d.completes(second)
	assert.Equal(t, []string{"pay", "ship"}, d.said())
}

func TestAnUnknownEffectMustBeResolvedBeforeTheGraphGoesOn(t *testing.T) {
	t.Parallel()
	for as, want := range map[harness.Resolution][]string{
		harness.Happened: {"pay", "after"}, harness.Retry: {"pay", "pay", "after"}, harness.Skip: {"pay", "after"},
	} {
		t.Run(string(as), func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, belay.WorkerOptions{}, script.Script{})
			g := graph.New("doubt", graph.Nested("inner", call("pay", "stall", "pay")), call("after", "attempt", "after").After("inner"))
			first := d.run(g, unattended)
			d.cancelAt(first, 1)
			unknown := d.unresolved(first)
			require.Len(t, unknown, 1)
			assert.Equal(t, first.ID()+"/inner", unknown[0].RunID)
			assert.Contains(t, d.refusal(first, belay.Request{}), unknown[0].ID)
			assert.Contains(t, d.refusal(first, withGraph(t, `nodes: [{id: renamed, tool: stall, args: {word: pay}}]`)), unknown[0].ID)

			require.ErrorContains(t, first.Resolve(d.Ctx, "eff-other", as), harness.RejectNotPending)
			require.ErrorContains(t, first.Resolve(d.Ctx, "", "maybe"), harness.RejectInvalid)
			require.NoError(t, first.Resolve(d.Ctx, "", as))
			require.ErrorContains(t, first.Resolve(d.Ctx, unknown[0].ID, harness.Retry), harness.RejectRunFinished)
			assert.Empty(t, d.unresolved(first))

			d.open("pay")
			second := d.goOn(first, belay.Request{})
			d.Result(second)
			d.open("after")
			d.completes(d.goOn(second, belay.Request{}))
			assert.Equal(t, want, d.said())
		})
	}
}

func TestACallThatHappenedIsNotRepeatedWithCorrectedArguments(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	first := d.run(graph.New("doubt", call("pay", "stall", "pay")), unattended)
	d.cancelAt(first, 1)
	require.Len(t, d.unresolved(first), 1)
	require.NoError(t, first.Resolve(d.Ctx, "", harness.Happened))
	d.completes(d.goOn(first, withGraph(t, `{name: doubt, nodes: [{id: pay, tool: say, args: {word: again}}]}`)))
	assert.Equal(t, []string{"pay"}, d.said())
}

func TestAnUnattendedNodeWaitsToBeResolvedForAsLongAsItsRunMayPause(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	g := graph.New("doubt", call("a", "send", "lost"), call("b", "say", "after").After("a"))
	patient := d.run(g, unattended)
	d.Await(patient, harness.EffectUnknown, 1)
	require.NoError(t, patient.Resolve(d.Ctx, "", harness.Happened))
	d.completes(patient)

	for _, limit := range []time.Duration{-1, time.Millisecond} {
		run := d.run(g, unattended, func(req *belay.Request) { req.MaxPause = limit })
		assert.Equal(t, harness.FailUnknown, d.Result(run).Nodes[0].Reason)
		assert.Contains(t, d.refusal(run, belay.Request{}), "send lost")
		require.NoError(t, run.Resolve(d.Ctx, "", harness.Happened))
		d.completes(d.goOn(run, belay.Request{}))
	}
	assert.Equal(t, []string{"lost", "after", "lost", "after", "lost", "after"}, d.said())
}

func TestANodeThatWasCancelledBeforeItsEffectNeedsNoResolving(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	first := d.run(graph.New("early", call("asking", "send", "pay"), call("reading", "hold", "go")))
	d.Await(first, harness.ApprovalRequested, 1)
	d.cancelAt(first, 1)
	d.Result(first)
	d.open("go")
	d.completes(d.goOn(first, belay.Request{Approve: approvals.AllowAll}))
	assert.Equal(t, []string{"pay"}, d.said())
}

func TestAJoinKeepsItsWinnerAndItsLosersStayCancelled(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	g := graph.New("race",
		call("loser", "stall", "loser"), call("winner", "hold", "winner"),
		call("join", "attempt", "after ${state.winner.text}").From("loser", "winner").Joining(graph.Any),
	)
	first := d.run(g, unattended)
	d.Await(first, harness.ToolStarted, 2)
	d.open("winner")
	assert.Empty(t, d.unresolved(first), "the loser will not run again")

	needsLoser := graph.New("race", append(g.Nodes[:3:3], call("more", "say", "more").After("loser"))...)
	assert.Contains(t, d.refusal(first, belay.Request{Graph: &needsLoser}), "stall")
	d.open("after winner", "loser")
	assert.Equal(t, "cancelled", statuses(d.completes(d.goOn(first, belay.Request{})))["loser"])
	assert.Equal(t, []string{"loser", "after winner"}, d.said())
}

// listener records the last request that an agent has sent.
type listener struct {
	model.Provider
	mu   sync.Mutex
	last model.Request
}

func (l *listener) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Reply, error) {
	l.mu.Lock()
	l.last = req
	l.mu.Unlock()
	return l.Provider.Generate(ctx, req, onText)
}

func TestAnAgentNodeGoesOnWithItsConversationInAnotherSession(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 2500)
	replies := script.Script{Replies: []script.Reply{use("send", "one"), use("stall", "two"), use("send", "three"), {Text: "done"}}}
	agent := &listener{Provider: temporaltest.Script(replies)["scripted"]}
	d := newDesk(t, belay.WorkerOptions{Providers: map[string]model.Provider{"scripted": agent}}, replies)
	g := func(prompt string) *graph.Graph {
		return new(graph.New("agent", graph.Set("large", "large", "'"+large+"' + '"+large+"'"), graph.Nested("inner", graph.Ask("work", prompt))))
	}
	first := d.run(*g("Send three."), unattended)
	d.cancelAt(first, 2)
	second := d.goOn(first, belay.Request{Session: "other", Budgets: modelCalls(1).Budgets})
	assert.Equal(t, harness.ReasonBudgetExhausted, d.Result(second).Reason)
	result := d.completes(d.goOn(second, belay.Request{Session: "third", Graph: g("Now answer.")}))

	assert.Equal(t, []string{"one", "two", "three"}, d.said())
	assert.Contains(t, string(result.Output), large+large, "a value that is stored as an artifact")
	var heard []string
	for _, message := range agent.last.Messages {
		heard = append(heard, message.Text())
	}
	conversation := strings.Join(heard, "\n")
	assert.Equal(t, 1, strings.Count(conversation, "Send three."))
	assert.Contains(t, conversation, "may have been applied")
	assert.Equal(t, "Now answer.", heard[len(heard)-1])
}

func TestAHarnessThatIsAGraphIsContinuedAndCheckedByTheWorker(t *testing.T) {
	t.Parallel()
	harnessOf := func(id, payment string) harness.Definition {
		driver, err := graph.New("", call("pay", "send", payment), call("ship", "attempt", "ship").After("pay")).Driver()
		require.NoError(t, err)
		return harness.Definition{ID: id, Driver: driver}
	}
	d := newDesk(t, belay.WorkerOptions{Harnesses: []harness.Definition{harnessOf("order", "pay ${state.task}"), harnessOf("changed", "repay")}}, script.Script{})
	root := d.Begin(belay.Request{Harness: "order", Input: "root", Approve: approvals.AllowAll})
	node := d.run(parse(t, `nodes: [{id: order, agent: {harness: order, prompt: node}}]`), unattended)

	changed := d.goOn(root, belay.Request{Harness: "changed"})
	assert.Contains(t, d.Result(changed).Error, "node pay has finished")
	noGraph := d.goOn(changed, belay.Request{Harness: "desk"})
	assert.Contains(t, d.Result(noGraph).Error, `no longer has the driver "graph"`)
	assert.Contains(t, d.refusal(node, withGraph(t, `nodes: [{id: order, agent: {prompt: node}}]`)), "node order/pay has finished")

	d.open("ship")
	d.completes(d.goOn(noGraph, belay.Request{Harness: "order"}))
	d.completes(d.goOn(node, belay.Request{}))
	assert.ElementsMatch(t, []string{"pay root", "pay node", "ship", "ship"}, d.said())
}

func TestANodeWithACustomDriverIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{
		Harnesses: []harness.Definition{{ID: "custom", Driver: harness.Driver{Name: "custom"}}},
		Drivers:   []workflows.Driver{{Name: "custom", Drive: func(*workflows.Run) (workflows.Text, error) { return workflows.Text{}, errors.New("broken") }}},
	}, script.Script{})
	run := d.run(parse(t, `nodes: [{id: work, agent: {harness: custom, prompt: Go.}}]`))
	assert.Contains(t, d.refusal(run, belay.Request{}), run.ID()+`/work has the driver "custom"`)
}

func TestAPlanGoesOnWithoutItsPlanner(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{Control: []script.Reply{
		{Text: frame(0, step("pay", "send", "pay"), step("ship", "attempt", "ship", "pay"))},
	}})
	const yaml = `nodes: [{id: work, plan: {goal: Order., catalog: [{tool: send}, {tool: attempt}]}}]`
	first := d.run(parse(t, yaml), unattended)
	assert.Contains(t, d.refusal(first, withGraph(t, strings.Replace(yaml, "Order", "Other", 1))), "node work/pay has finished")
	second := d.goOn(first, belay.Request{})
	d.Result(second)
	d.open("ship")
	assert.Zero(t, d.completes(d.goOn(second, belay.Request{})).Budget.ModelCalls.Used)
	assert.Equal(t, []string{"pay", "ship"}, d.said())
}

func TestAPlannerWhoseStreamBrokeIsAskedForTheRest(t *testing.T) {
	t.Parallel()
	d := newDesk(t, planning(t, graph.Planner{Stream: true}), script.Script{Control: []script.Reply{
		{When: "This much of the plan was accepted", Text: frame(1, step("b", "say", "b", "a"))},
		{Text: frame(0, step("a", "say", "a")), Error: &script.Failure{Message: "the stream broke"}},
	}})
	first := d.Begin(planRequest)
	assert.Equal(t, graph.ReasonPlanInterrupted, d.Result(first).Reason)
	d.completes(d.goOn(first, belay.Request{}))
	assert.Equal(t, []string{"a", "b"}, d.said())
}

func TestATeamKeepsItsLeadersDecisionsAndItsMembersWork(t *testing.T) {
	t.Parallel()
	options := teamOf(t, graph.Coordinate)
	options.Harnesses = append(options.Harnesses, harness.Definition{ID: "broadcast", Driver: teamOf(t, graph.Broadcast).Harnesses[0].Driver})
	d := newDesk(t, options, script.Script{
		Control: []script.Reply{
			{When: "Report of bo in round 2:\nshipped", Text: `{"answer": "done"}`},
			{When: "Report of ann in round 1:\npaid", Text: `{"delegate": [{"member": "bo", "task": "Ship."}]}`},
			{When: "was refused", Text: `{"delegate": [{"member": "ann", "task": "Pay."}]}`},
			{Text: "Let me think."},
		},
		Conversations: []script.Conversation{
			{When: "Pay.", Replies: []script.Reply{use("send", "pay"), {Text: "paid"}}},
			{When: "Ship.", Replies: []script.Reply{use("send", "ship"), {Text: "shipped"}}},
		},
	})
	// The team needs eight model calls in all. These runs stop within a member, and at the leader.
	first := d.Begin(belay.Request{Harness: "team", Approve: approvals.AllowAll, Budgets: modelCalls(6).Budgets})
	otherMode := d.goOn(first, belay.Request{Harness: "broadcast"})
	assert.Contains(t, d.Result(otherMode).Error, "in the mode coordinate")
	second := d.goOn(otherMode, belay.Request{Harness: "team", Budgets: modelCalls(1).Budgets})
	assert.Equal(t, harness.ReasonBudgetExhausted, d.Result(second).Reason)
	third := d.goOn(second, belay.Request{})

	assert.Equal(t, "done", d.completes(third).Text)
	assert.Equal(t, []string{"pay", "ship"}, d.said())
	d.leavesNothingOpen(third)
}
