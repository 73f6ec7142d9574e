package graph_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
)

func TestAFaultyFileIsRefusedWithItsLine(t *testing.T) {
	t.Parallel()
	for node, want := range map[string]string{
		`{id: a, set: {k: 1}}`:                                                              `nodes[1].id: two nodes have the ID "a"`,
		`{id: b, depends_on: [aa], set: {k: 1}}`:                                            `nodes[1].depends_on[0]: unknown node "aa": did you mean "a"?`,
		`{id: b, depends_on: [b], set: {k: 1}}`:                                             `cannot wait for itself`,
		`{id: b, depends_on: [a], inputs_from: [a], set: {k: 1}}`:                           `"a" is named twice`,
		"{id: b, depends_on: [c], set: {k: 1}}\n  - {id: c, inputs_from: [b], set: {k: 1}}": `b -> c -> b`,
		`{id: b, set: {k: "1 +"}}`:                                                          `nodes[1].set.k: expression "1 +"`,
		`{id: b, set: {k: result.ok}}`:                                                      `undeclared reference to 'result'`,
		`{id: b, when: "1", set: {k: 1}}`:                                                   `not true or false`,
		`{id: b, when: , set: {k: 1}}`:                                                      `nodes[1].when: it has no value`,
		`{id: b, depends_on: [a], join: 2, set: {k: 1}}`:                                    `it can never be met`,
		`{id: b, depends_on: [a], join: 0, set: {k: 1}}`:                                    `is not a join`,
		`{id: b}`:                                                                     `a node needs one of`,
		`{id: b, tool: t, agent: {prompt: p}}`:                                        `both tool and agent`,
		`{id: b/c, tool: t}`:                                                          `is not an ID`,
		`{id: b, tool: t, args: {list: ["${HOME}"]}}`:                                 `nodes[1].args.list[0]: expression "HOME"`,
		`{id: b, agent: {prompt: "${state.k"}}`:                                       `no closing }`,
		`{id: b, repeat: {while: true, nodes: [{id: c, tool: t}]}}`:                   `needs max_iterations`,
		`{id: b, graph: {max_concurrency: 0, nodes: [{id: c, tool: t}]}}`:             `it must be at least 1`,
		`{id: b, sequence: [{id: c, tool: t, depends_on: [a]}]}`:                      `nodes[1].sequence[0]: the list sets the order`,
		`{id: b, plan: {goal: g, approve: true, stream: true, catalog: [{tool: t}]}}`: `choose approve or stream`,
	} {
		_, err := graph.Parse("g.yaml", []byte("nodes:\n  - {id: a, set: {k: 1}}\n  - "+node))
		assert.ErrorContains(t, err, want, node)
		assert.Regexp(t, `^g.yaml:3: .* \(workflow_definition_invalid\)$`, fmt.Sprint(err), node)
	}
}

func TestSizeAndDepthAreBounded(t *testing.T) {
	t.Parallel()
	var wide graph.Graph
	for i := range 101 {
		wide.Nodes = append(wide.Nodes, graph.Tool(fmt.Sprint("n", i), "t", nil))
	}
	require.ErrorContains(t, wide.Check(), "more than 100 nodes")
	wide.MaxNodes = 10_000
	require.NoError(t, wide.Check())
	wide.MaxNodes++
	require.ErrorContains(t, wide.Check(), "max_nodes: 10001 is out of range")

	deep := graph.Tool("a", "t", nil)
	for range 63 {
		deep = graph.Nested("a", deep)
	}
	require.NoError(t, graph.New("", deep).Check())
	require.ErrorContains(t, graph.New("", graph.Nested("a", deep)).Check(), "more than 64 deep")
}

func TestTheBuilderAndAFileMeanTheSame(t *testing.T) {
	t.Parallel()
	file, err := graph.Parse("g.yaml", []byte(strings.ReplaceAll("\ufeff"+`name: `+"same 👩\u200d💻"+`
nodes:
  - {id: a, set: {k: 1}}
  - {id: b, tool: shell, args: {command: ls}, depends_on: [a], when: state.go}
  - {id: end, agent: {prompt: Hello}, inputs_from: [a, b], join: Any}
  - {id: d, repeat: {while: state.go, max_iterations: 2, nodes: [{id: e, function: f}]}}
`, "\n", "\r\n")))
	require.NoError(t, err)
	built := graph.New("same 👩\u200d💻",
		graph.Set("a", "k", "1"),
		graph.Tool("b", "shell", map[string]string{"command": "ls"}).After("a").If("state.go"),
		graph.Ask("end", "Hello").From("a", "b").Joining(graph.Any),
		graph.While("d", "state.go", 2, graph.Call("e", "f")))
	want, _ := json.Marshal(built)
	got, _ := json.Marshal(file)
	assert.JSONEq(t, string(want), string(got))

	assert.Equal(t, `flowchart TD
  n1["a<br>set"]
  n2["b<br>tool shell<br>when state.go"]
  n3["end<br>agent<br>join any"]
  subgraph n4 ["d · while state.go, at most 2 times"]
    n5["e<br>function f<br>failed"]
  end
  n1 -.-> n2
  n1 --> n3
  n2 --> n3
  classDef failed fill:#f8d7da,stroke:#b02a37,color:#000
  class n5 failed
`, file.Mermaid(map[string]harness.NodeStatus{"d/e": harness.NodeFailed}))
}
