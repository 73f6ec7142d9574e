package graphs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
)

func TestAllowFailureCoversOnlyAToolThatRanAndFailed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	result := d.Result(d.run(parse(t, `
max_concurrency: 1
nodes:
  - {id: failed, tool: send, args: {word: fail}, allow_failure: true}
  - {id: unknown, tool: send, args: {word: lost}, allow_failure: true}
  - {id: ungranted, tool: say, args: {word: ungranted}, allow_failure: true}
  - {id: unpaid, tool: send, args: {word: unpaid}, allow_failure: true}
`), unattended, func(req *belay.Request) {
		req.Grants.Tools, req.Budgets.ToolCalls, req.MaxPause = []string{"send"}, new(2), -1
	}))
	var ends []string
	for _, node := range result.Nodes {
		ends = append(ends, string(node.Status)+" "+node.Reason)
	}
	assert.Equal(t, []string{"completed ", "failed " + harness.FailUnknown, "failed " + harness.FailDenied, "failed " + harness.FailBudget}, ends)
	assert.Equal(t, []string{"fail", "lost"}, d.said())
}

func TestANodeWithAnUnknownEffectWaitsForAPerson(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(graph.New("doubt", call("a", "send", "lost"), call("b", "say", "after").After("a")))
	d.Await(run, harness.ApprovalRequested, 1)
	require.NoError(t, run.Approve(d.Ctx, ""))
	d.Await(run, harness.EffectUnknown, 1)
	assert.Equal(t, []string{"lost"}, d.said())
	require.NoError(t, run.Resolve(d.Ctx, "", harness.Happened))
	d.completes(run)
	assert.Equal(t, []string{"lost", "after"}, d.said())
}

func TestAFinalDenialInANestedGraphStopsTheWholeRun(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(graph.New("halt", graph.Nested("inner", call("gate", "send", "x")), call("other", "hold", "never")))
	d.Await(run, harness.ApprovalRequested, 1)
	require.NoError(t, run.Deny(d.Ctx, "", "never", belay.Final()))
	result := d.Result(run)
	assert.Equal(t, []any{harness.Stopped, harness.ReasonDenied}, []any{result.Status, result.Reason})
	assert.Equal(t, map[string]string{"inner": "failed", "other": "cancelled"}, statuses(result))
	assert.Empty(t, d.said())
}

func TestAgentNodesAndMembersHaveOnlyWhatBothTheyAndTheRunAreGranted(t *testing.T) {
	t.Parallel()
	grants := harness.Grants{Tools: []string{"say", "send"}}
	var calls []script.Call
	for _, tool := range []string{"say", "send", "fickle"} {
		calls = append(calls, script.Call{Name: tool, Arguments: map[string]any{"word": tool}})
	}
	for name, describe := range map[string]func() (harness.Driver, error){
		"node":   graph.New("", graph.Node{ID: "a", Agent: &graph.Agent{Prompt: "Go.", Grants: grants}}).Driver,
		"member": graph.Team{Mode: graph.Broadcast, Members: []graph.Member{{Name: "ann", Grants: grants}}}.Driver,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			driver, err := describe()
			require.NoError(t, err)
			d := newDesk(t, belay.WorkerOptions{Harnesses: []harness.Definition{{ID: "led", Driver: driver}}},
				script.Script{Replies: []script.Reply{{ToolCalls: calls}, {Text: "done"}}, Control: []script.Reply{{Text: "merged"}}})
			d.completes(d.Begin(belay.Request{Harness: "led", Approve: approvals.AllowAll, Grants: harness.Grants{Tools: []string{"say", "fickle"}}}))
			assert.Equal(t, []string{"say"}, d.said())
		})
	}
}

func TestAnApprovalThatCouldMeanSeveralCallsIsRefusedWithWhatTheyAre(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(graph.New("two", call("a", "send", "north"), call("b", "send", "south")))
	d.Await(run, harness.ApprovalRequested, 2)
	err := run.Approve(d.Ctx, "")
	assert.Regexp(t, `req-\w+ \(send .*north`, err)
	assert.Regexp(t, `req-\w+ \(send .*south`, err)
	assert.Empty(t, d.said())
}
