package graph_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/graph"
)

func TestWarningsNameTheKeysThatNothingCanHaveWritten(t *testing.T) {
	for nodes, want := range map[string]string{
		`{id: b, inputs_from: [costs], agent: {prompt: "${state.cost.text}"}}`:                        `nodes[1].agent.prompt: nothing writes state.cost: did you mean "costs"?`,
		`{id: b, depends_on: [costs], when: state.costs.ok, sleep: 1s}`:                               "nodes[1].when: costs writes state.costs, but this node does not see that",
		`{id: b, sequence: [{id: c, tool: t, args: {x: ["${state.y}"]}}]}`:                            "nodes[1].sequence[0].args: nothing writes state.y",
		`{id: b, for_each: {items: state.given, nodes: [{id: c, set: {d: "state.item + state.e"}}]}}`: "nothing writes state.e",
		`{id: b, inputs_from: [costs], approval: {show: "state.prose ${state.costs} state.more"}}`:    "",
		`{id: b, when: "has(state.maybe) && state.maybe", sleep: 1s}`:                                 "",
		`{id: b, inputs_from: [costs], when: "has(state.cost)", sleep: 1s}`:                           "did you mean",
		`{id: f, function: f}, {id: b, inputs_from: [f], set: {x: state.anything}}`:                   "",
		`{id: b, repeat: {while: "state.n < 2", max_iterations: 2, nodes: [{id: c, set: {n: "2"}}]}}`: "",
	} {
		g, err := graph.Parse("g.yaml", fmt.Appendf(nil, "nodes: [{id: costs, tool: t}, %s]", nodes))
		require.NoError(t, err)
		if warnings := g.Warnings("given"); want == "" {
			assert.Empty(t, warnings, nodes)
		} else if assert.Len(t, warnings, 1, nodes) {
			assert.ErrorContains(t, warnings[0], want)
		}
	}
}

func TestARetrysWaitDoublesUpToAnHour(t *testing.T) {
	assert.Equal(t, []time.Duration{time.Second, 4 * time.Second, time.Hour}, []time.Duration{graph.Retry{}.WaitAfter(1), graph.Retry{}.WaitAfter(3), graph.Retry{}.WaitAfter(24)})
	assert.Equal(t, 24*time.Hour, graph.Retry{Backoff: new(graph.Duration(24 * time.Hour))}.WaitAfter(5))
}

func TestMistakesInTimesAndListsAreRefused(t *testing.T) {
	for node, want := range map[string]string{
		`sleep: 0s`: "longer than zero", `sleep: 5`: "not a length of time", `tool: t, timeout: `: "no value", `tool: t, retry: {attempts: 26}`: "from 1 to 25",
		`for_each: {nodes: [{id: b, sleep: 1s}]}`: "gives its list", `approval: {show: x, approvers: }`: "no value", `agent: {prompt: x, model: a/b, role: c}`: "either",
	} {
		_, err := graph.Parse("g.yaml", fmt.Appendf(nil, "nodes: [{id: a, %s}]", node))
		assert.ErrorContains(t, err, want, node)
	}
}
