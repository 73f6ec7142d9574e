package graphs

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

// resultAt returns the result that the final state holds under a key.
func resultAt(t *testing.T, run harness.Result, key string) (result graph.Result) {
	var state graph.State
	require.NoError(t, json.Unmarshal(run.Output, &state))
	require.NoError(t, json.Unmarshal(state[key], &result), key)
	return result
}

func TestAFailedCallIsTriedAgainAndAnUnknownOneNever(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(parse(t, `
nodes:
  - {id: failed, tool: send, args: {word: fail}, retry: {attempts: 3, backoff: 10ms}, allow_failure: true}
  - {id: lost, tool: send, args: {word: lost}, retry: {attempts: 3, backoff: 10ms}, allow_failure: true}
  - {id: slow, tool: stall, args: {word: slow}, timeout: 100ms, retry: {attempts: 3, backoff: 10ms}, allow_failure: true}
  - {id: read, tool: hold, args: {word: never}, timeout: 50ms, retry: {attempts: 2, backoff: 0s}}
`), unattended, func(req *belay.Request) { req.MaxPause = -1 })
	result := d.Result(run)

	assert.ElementsMatch(t, []string{"fail", "fail", "fail", "lost", "slow"}, d.said())
	assert.Equal(t, map[string]string{"failed": "completed", "lost": "failed", "slow": "completed", "read": "failed"}, statuses(result))
	assert.Equal(t, []int{2, 0, 0, 1}, []int{result.Nodes[0].Retries, result.Nodes[1].Retries, result.Nodes[2].Retries, result.Nodes[3].Retries})
	assert.Equal(t, harness.FailTimeout, result.Nodes[3].Reason)
	assert.Equal(t, graph.Result{Error: "no good"}, resultAt(t, result, "failed"))
	assert.Contains(t, resultAt(t, result, "slow").Error, "may have been applied")
	d.leavesNothingOpen(run)
}

func TestANestedGraphsRetryGoesOnFromWhereItFailed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(parse(t, `
nodes:
  - id: outer
    retry: {attempts: 25, backoff: 50ms}
    sequence:
      - {id: first, tool: send, args: {word: first}}
      - id: inner
        sequence: [{id: second, tool: send, args: {word: second}}, {id: flaky, tool: attempt, args: {word: third}}]
`), unattended)
	d.Await(run, harness.Warning, 2)
	d.open("third")

	result := d.completes(run)
	assert.Equal(t, []string{"first", "second", "third"}, d.said())
	assert.Equal(t, "first", resultAt(t, result, "first").Text)
	_, err := d.Run(d.Ctx, run.ID()+"/outer.try3/inner")
	assert.NoError(t, err)
	d.leavesNothingOpen(run)
}

func TestANestedUnknownEffectIsNotRepeatedByARetry(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(parse(t, `
nodes:
  - id: outer
    timeout: 8s
    retry: {attempts: 2, backoff: 0s}
    sequence: [{id: slow, tool: stall, args: {word: slow}}]
`), unattended)

	assert.Contains(t, d.Result(run).Error, "may have been applied")
	assert.Equal(t, []string{"slow"}, d.said())
	d.leavesNothingOpen(run)
}

func TestAnAgentsRetryKeepsItsConversation(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{Replies: []script.Reply{
		{ToolCalls: []script.Call{{Name: "send", Arguments: map[string]any{"word": "once"}}}},
		{Text: "Not JSON."}, {Text: `{"n": 1}`},
	}})
	result := d.completes(d.run(parse(t, `
nodes: [{id: agent, agent: {prompt: Go., output_schema: {type: object}}, retry: {attempts: 2, backoff: 0s}}]
`), unattended))

	assert.Equal(t, []string{"once"}, d.said())
	assert.JSONEq(t, `{"n": 1}`, string(resultAt(t, result, "agent").Output))
}

func TestEveryKindOfNodeMayFail(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{Replies: []script.Reply{{ToolCalls: []script.Call{{Name: "hold", Arguments: map[string]any{"word": "never"}}}}}})
	result := d.completes(d.run(parse(t, `
nodes:
  - {id: set, set: {x: "1 / 0"}, allow_failure: true}
  - {id: nested, sequence: [{id: inner, tool: say, args: {word: fail}}], allow_failure: true}
  - {id: loop, repeat: {while: "true", max_iterations: 1, nodes: [{id: a, set: {a: "1"}}]}, allow_failure: true}
  - {id: agent, agent: {prompt: Go.}, timeout: 1s, allow_failure: true}
  - {id: nap, sleep: 7d, timeout: 100ms, allow_failure: true}
  - {id: fine, sleep: 10ms, allow_failure: true}
`)))

	for id, why := range map[string]string{"set": "division by zero", "nested": "no good", "loop": "still true", "agent": "timed out after 1s", "nap": "timed out"} {
		assert.False(t, resultAt(t, result, id).OK, id)
		assert.Contains(t, resultAt(t, result, id).Error, why)
	}
	assert.True(t, resultAt(t, result, "fine").OK)
}

func TestASettledJoinTakesWhatCompletedAndAContinuationLeavesTheRest(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(parse(t, `
answer: "${state.seen}"
nodes:
  - {id: bad, tool: send, args: {word: fail}}
  - {id: blocked, inputs_from: [bad], tool: say, args: {word: blocked}}
  - {id: good, tool: say, args: {word: good}}
  - {id: gather, inputs_from: [blocked, good], join: settled, set: {seen: "[has(state.blocked), has(state.good)]"}}
  - {id: last, inputs_from: [gather], tool: attempt, args: {word: last}}
`), unattended)
	assert.Contains(t, d.Result(run).Error, "node last failed")

	d.open("last")
	next, err := run.Continue(d.Ctx, belay.Request{})
	require.NoError(t, err)
	assert.Equal(t, "[false,true]", d.completes(next).Text)
	assert.ElementsMatch(t, []string{"fail", "good", "last"}, d.said())
}

func TestNestingDoesNotLetARetryOrAllowFailureCoverADenial(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	const send = `[{id: send, tool: send, args: {word: a}}]`
	for _, kind := range []string{`sequence: ` + send, `for_each: {items: "[1]", nodes: ` + send + `}`, `repeat: {while: "true", max_iterations: 2, nodes: ` + send + `}`} {
		run := d.run(parse(t, `nodes: [{id: outer, retry: {attempts: 3, backoff: 0s}, allow_failure: true, `+kind+`}]`))
		d.Await(run, harness.ApprovalRequested, 1)
		require.NoError(t, run.Deny(d.Ctx, "", "No."))
		assert.Equal(t, map[string]string{"outer": "failed"}, statuses(d.Result(run)), kind)
	}
}

func TestACommandThatIsKilledForItsTimeIsNotRunAgain(t *testing.T) {
	t.Parallel()
	d, workspace := &desk{Rig: temporaltest.New(t, belay.WorkerOptions{}), t: t}, t.TempDir()
	g := parse(t, `
nodes:
  - {id: node, tool: shell, args: {command: "echo >> node; sleep 60"}, timeout: 3s, retry: {attempts: 3}, allow_failure: true}
  - {id: tool, tool: shell, args: {command: "echo >> tool; sleep 60", timeout_seconds: 3}, retry: {attempts: 3}, allow_failure: true}
`)
	run, err := d.Start(d.Ctx, belay.Request{Graph: &g, Workspace: workspace, Approve: approvals.AllowAll})
	require.NoError(t, err)
	result := d.completes(run)
	assert.Equal(t, []int{0, 0}, []int{result.Nodes[0].Retries, result.Nodes[1].Retries})
	assert.Contains(t, resultAt(t, result, "node").Error, "timed out after 3s")
}
