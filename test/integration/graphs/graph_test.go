package graphs

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model/script"
)

func TestResultsFlowAlongDataEdgesOnly(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{Conversations: []script.Conversation{
		{When: "Judge 5 and 4", Replies: []script.Reply{{Text: `{"fine": true}`}}},
	}})
	run := d.run(parse(t, `
state: {left: 0, right: 0}
answer: "fine: ${state.judge.output.fine}"
nodes:
  - {id: left, set: {left: 2}}
  - {id: right, set: {right: 3}}
  - {id: sum, inputs_from: [left, right], set: {total: state.left + state.right}}
  - {id: blind, depends_on: [sum], set: {saw: "[state.left, has(state.total)]"}}
  - {id: size, tool: measure, args: {word: four}, set: {letters: result.output.letters}}
  - id: steps
    sequence:
      - {id: a, set: {n: 1}}
      - {id: b, when: state.n > 1, set: {n: 100}}
      - {id: c, set: {n: state.n + 1}}
  - {id: idle, repeat: {while: state.left > 0, max_iterations: 1, nodes: [{id: a, set: {ran: true}}]}}
  - {id: both, parallel: [{id: a, set: {last: "'a'"}}, {id: b, set: {last: "'b'"}}]}
  - id: judge
    inputs_from: [sum, size]
    agent: {prompt: "Judge ${state.total} and ${state.letters}", output_schema: {type: object}}
`))
	result := d.completes(run)
	assert.Equal(t, "fine: true", result.Text)
	assert.JSONEq(t, `{"left": 2, "right": 3, "total": 5, "saw": [0, false], "letters": 4, "n": 2, "last": "b",
		"judge": {"ok": true, "text": "{\"fine\": true}", "output": {"fine": true}}}`, string(result.Output))
	for _, node := range result.Nodes {
		assert.False(t, node.StartedAt.IsZero() || node.FinishedAt.Before(node.StartedAt), node.ID)
	}
	for _, id := range []string{"judge", "steps", "both", "idle"} {
		child, err := d.Temporal.DescribeWorkflowExecution(d.Ctx, d.Tenant+"/"+run.ID()+"/"+id, "")
		require.NoError(t, err, "a child's workflow ID is its node's path")
		assert.Equal(t, d.Tenant+"/"+run.ID(), child.WorkflowExecutionInfo.ParentExecution.GetWorkflowId())
	}

	drawing, err := run.Draw(d.Ctx)
	require.NoError(t, err)
	assert.Contains(t, drawing, "b<br>set<br>when state.n #62; 1<br>skipped")
	_, err = run.Fork(d.Ctx, 1, belay.Request{})
	assert.ErrorIs(t, err, belay.ErrInvalid, "it would repeat every effect")
}

func TestParallelApprovalsGetTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(graph.New("gates", call("a", "send", "A"), call("b", "send", "B"), call("c", "say", "C").From("b")))
	ids := map[string]string{}
	for nth := range 2 {
		request := temporaltest.Data[harness.Request](t, d.Await(run, harness.ApprovalRequested, nth+1))
		ids[string(request.Arguments)] = request.ID
	}
	require.NoError(t, run.Deny(d.Ctx, ids[`{"word":"B"}`], "not that one"))
	require.NoError(t, run.Approve(d.Ctx, ids[`{"word":"A"}`]))
	require.Error(t, run.Approve(d.Ctx, ids[`{"word":"A"}`]))

	result := d.Result(run)
	assert.Equal(t, graph.ReasonStepFailed, result.Reason)
	assert.Contains(t, result.Error, "not that one")
	assert.Equal(t, map[string]string{"a": "completed", "b": "failed", "c": "blocked"}, statuses(result))
	assert.Equal(t, []string{"A"}, d.said())
}

func TestFinishedStepsDoNotRunAgainBetweenApprovals(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(graph.New("twice", graph.Sequence("steps", call("line", "say", "line"), call("one", "send", "1"), call("two", "send", "2"))))
	for nth := range 2 {
		d.Await(run, harness.ApprovalRequested, nth+1)
		require.NoError(t, run.Approve(d.Ctx, ""))
	}
	d.completes(run)
	assert.Equal(t, []string{"line", "1", "2"}, d.said())
}

func slowAgent() script.Script {
	return script.Script{Replies: []script.Reply{{Text: "still at it", Delay: script.Duration(1e12)}}}
}

func TestLosersOfAJoinAreCancelledAndLeaveNothingOpen(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, slowAgent())
	run := d.run(graph.New("race",
		call("winner", "hold", "go"), call("asking", "send", "x"), call("working", "hold", "never"), graph.Ask("thinking", "Think."),
		graph.Set("early", "early", "true"), call("late", "hold", "never").From("early"),
		graph.Set("join", "got", "state.winner.text").From("winner", "asking", "working", "thinking", "late").Joining(graph.Any),
		call("rest", "hold", "end").From("join"),
	))
	d.Await(run, harness.ApprovalRequested, 1)
	d.Await(run, harness.ModelStarted, 1)
	close(d.gate("go"))
	d.Await(run, harness.NodeFinished, 7)
	info, err := run.Info(d.Ctx)
	require.NoError(t, err)
	assert.Empty(t, info.Pending, "while the graph goes on")
	assert.Zero(t, info.Budget.ModelCalls.Reserved)

	close(d.gate("end"))
	result := d.completes(run)
	assert.NotContains(t, string(result.Output), "early")
	assert.Equal(t, map[string]string{
		"winner": "completed", "asking": "cancelled", "working": "cancelled", "thinking": "cancelled",
		"early": "completed", "late": "cancelled", "join": "completed", "rest": "completed",
	}, statuses(result))
	d.leavesNothingOpen(run)
}

func TestCancellingReachesEveryDescendant(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, slowAgent())
	run := d.run(graph.New("deep",
		graph.Nested("outer", graph.While("loop", "true", 3, graph.Ask("agent", "Think."), call("gate", "send", "x"))),
		call("work", "hold", "never"), call("after", "say", "x").After("work"),
	))
	d.Await(run, harness.ApprovalRequested, 1)
	d.Await(run, harness.ModelStarted, 1)
	require.NoError(t, run.Cancel(d.Ctx))

	result := d.Result(run)
	assert.Equal(t, harness.Cancelled, result.Status)
	assert.Equal(t, map[string]string{"outer": "cancelled", "work": "cancelled", "after": "cancelled"}, statuses(result))
	assert.Len(t, temporaltest.All[harness.RunStart](t, d.Events(run), harness.RunStarted), 5)
	d.leavesNothingOpen(run)
	assert.Empty(t, d.said())
}

func TestFailuresEndAGraphWithTheirReason(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{Builders: map[string]graph.Builder{"faulty": func(context.Context, graph.State) (graph.Graph, error) {
		return graph.New("", call("a", "say", "effect"), call("b", "sai", "x").After("a")), nil
	}}}, script.Script{})
	for name, c := range map[string]struct{ yaml, reason, says string }{
		"conflict": {`nodes: [{id: a, set: {k: 1}}, {id: b, set: {k: 1}}]`, graph.ReasonMergeConflict, `a and b both write "k"`},
		"conflict in a view": {`nodes: [{id: a, set: {k: 1}}, {id: b, set: {k: 1}}, {id: c, inputs_from: [a, b], tool: say, args: {word: effect}}]`,
			graph.ReasonMergeConflict, "node c failed"},
		"built body": {`nodes: [{id: r, repeat: {while: true, max_iterations: 1, build: faulty}}]`, graph.ReasonInvalid, `did you mean "say"`},
		"iterations": {`nodes: [{id: r, repeat: {while: true, max_iterations: 1, nodes: [{id: a, set: {k: 1}}]}}]`, graph.ReasonIterationLimit, "still true"},
		"expansion": {`{max_expanded_nodes: 2, nodes: [{id: r, repeat: {while: true, max_iterations: 9, nodes: [{id: a, set: {k: 1}}]}}]}`,
			graph.ReasonExpansionLimit, "more than 2 nodes"},
		"unknown tool": {`nodes: [{id: a, tool: say, args: {word: effect}}, {id: b, depends_on: [a], tool: sai}]`, graph.ReasonInvalid, `did you mean "say"`},
		"unfit args":   {`nodes: [{id: a, tool: say, args: {word: effect}}, {id: b, depends_on: [a], tool: say, args: {word: 1}}]`, graph.ReasonInvalid, "the args do not fit say"},
		"missing key":  {`nodes: [{id: a, set: {k: state.absent}}]`, graph.ReasonStepFailed, "no such key: absent"},
		"stop":         {`{on_failure: stop, nodes: [{id: a, tool: hold, args: {word: never}}, {id: b, tool: say, args: {word: fail}}]}`, graph.ReasonStepFailed, "no good"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := d.Result(d.run(parse(t, c.yaml)))
			assert.Equal(t, harness.Failed, result.Status)
			assert.Equal(t, c.reason, result.Reason)
			assert.Contains(t, result.Error, c.says)
			assert.NotContains(t, d.said(), "effect")
		})
	}
}

func TestPassesShareOneBudget(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{Replies: []script.Reply{{Text: "ok"}}})
	result := d.Result(d.run(graph.New("loop", graph.While("loop", "true", 9, graph.Ask("agent", "Go."))),
		func(req *belay.Request) { req.Budgets.ModelCalls = new(1) }))
	assert.Equal(t, harness.Stopped, result.Status)
	assert.Equal(t, harness.ReasonBudgetExhausted, result.Reason)
	assert.Equal(t, 1, result.Budget.ModelCalls.Used)
}

type counter struct {
	N int `json:"n"`
}

func TestFunctionsAndBuildersRunUnderGrants(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{
		Functions: map[string]graph.Function{
			"add": graph.NewFunction(harness.ReadOnly, func(_ context.Context, in counter) (counter, error) { return counter{in.N + 1}, nil }),
		},
		Builders: map[string]graph.Builder{"next": func(_ context.Context, state graph.State) (graph.Graph, error) {
			return graph.New("", graph.Call("from"+string(state["n"]), "add")), nil
		}},
	}, script.Script{})
	g := parse(t, `{name: count, state: {n: 0}, nodes: [{id: loop, repeat: {while: state.n < 2, max_iterations: 2, build: next}}]}`)
	assert.JSONEq(t, `{"n": 2}`, string(d.completes(d.run(g)).Output))

	result := d.Result(d.run(g, func(req *belay.Request) { req.Grants.Tools = []string{"workflow:count/loop/from0/add"} }))
	assert.Contains(t, result.Error, "pass 2: node from1 failed: The call was denied")
}

func TestAFunctionChangesOnlyItsOwnCopyOfTheState(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{Functions: map[string]graph.Function{
		"scribble": {Class: harness.ReadOnly, Run: func(_ context.Context, state graph.State) (graph.State, error) {
			state["n"][0] = '2'
			return graph.State{}, nil
		}},
	}}, script.Script{})
	g := parse(t, `{state: {n: 1}, nodes: [{id: a, function: scribble}, {id: b, inputs_from: [a], set: {saw: state.n}}]}`)
	assert.JSONEq(t, `{"n": 1, "saw": 1}`, string(d.completes(d.run(g)).Output))
}

// historyOf returns the events and bytes of a run's history, and how many
// executions that is spread over.
func historyOf(d *desk, run *belay.Run) (events, bytes, executions int) {
	for id, more := "", true; more; executions++ {
		more = false
		next := id
		for history := d.Temporal.GetWorkflowHistory(d.Ctx, d.Tenant+"/"+run.ID(), id, false, 0); history.HasNext(); {
			event, err := history.Next()
			require.NoError(d.t, err)
			events, bytes = events+1, bytes+event.Size()
			if before := event.GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId(); before != "" {
				next, more = before, true
			}
		}
		id = next
	}
	return events, bytes, executions
}

func TestTenMegabytesOfStateStayOutOfHistory(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	type blob struct {
		Blob string `json:"blob"`
	}
	d := newDesk(t, belay.WorkerOptions{Functions: map[string]graph.Function{
		"make": graph.NewFunction(harness.ReadOnly, func(context.Context, struct{}) (blob, error) { return blob{strings.Repeat("x", 10<<20)}, nil }),
	}}, script.Script{})
	run := d.run(graph.New("big", graph.Call("make", "make"), graph.Nested("inner", graph.Set("size", "size", "size(state.blob)")).From("make")))
	output := string(d.completes(run).Output)
	assert.True(t, strings.HasSuffix(output, fmt.Sprintf(`xxx","size":%d}`, 10<<20)) && len(output) > 10<<20)
	_, bytes, _ := historyOf(d, run)
	assert.Less(t, bytes, 50_000)
}

func fanOut(nodes int, node func(id string) graph.Node) graph.Graph {
	g, join := graph.Graph{MaxNodes: nodes + 1, MaxConcurrency: 10}, graph.Set("join", "count", "size(state)")
	for i := range nodes {
		g.Nodes = append(g.Nodes, node(fmt.Sprint("n", i)))
		join.InputsFrom = append(join.InputsFrom, g.Nodes[i].ID)
	}
	g.Nodes = append(g.Nodes, join)
	return g
}

func TestAWideGraphContinuesAsNewAndRunsEachNodeOnce(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{MaxHistoryEvents: 30}, script.Script{})
	run := d.run(fanOut(30, func(id string) graph.Node { return call(id, "send", id) }), unattended)
	assert.Contains(t, string(d.completes(run).Output), `"count":30`)
	assert.Len(t, d.said(), 30)
	_, _, executions := historyOf(d, run)
	assert.Greater(t, executions, 1)
}

func TestANodeThatWaitsDoesNotHoldUpTheOthersAtALongHistory(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{MaxHistoryEvents: 25}, script.Script{})
	run := d.run(graph.New("wait", call("gate", "send", "x"), call("a", "say", "a"), call("b", "say", "b").After("a")))
	d.Await(run, harness.NodeFinished, 2)
	d.Await(run, harness.ApprovalRequested, 1)
	require.NoError(t, run.Approve(d.Ctx, ""))
	d.completes(run)
}

func BenchmarkFanOut(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			d := newDesk(b, belay.WorkerOptions{}, script.Script{})
			g := fanOut(nodes, func(id string) graph.Node { return call(id, "measure", id) })
			var run *belay.Run
			for b.Loop() {
				run = d.run(g)
				d.completes(run)
			}
			events, bytes, executions := historyOf(d, run)
			b.ReportMetric(float64(events), "history-events")
			b.ReportMetric(float64(bytes), "history-bytes")
			b.ReportMetric(float64(executions), "executions")
		})
	}
}
