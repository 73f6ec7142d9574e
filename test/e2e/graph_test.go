package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAGraphSurvivesAKillAndRepeatsNoEffect(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.write("g.yaml", `
nodes:
  - {id: first, tool: shell, args: {command: "echo ${state.word} >> log"}, set: {a: 1}}
  - id: inner
    inputs_from: [first]
    sequence:
      - {id: second, tool: shell, args: {command: "echo second >> log"}, set: {b: state.a + 1}}
      - {id: third, tool: shell, args: {command: "echo third >> log; until [ -e go ]; do sleep 0.1; done"}, set: {c: state.b + 1}}
  - {id: last, inputs_from: [inner], tool: shell, args: {command: "echo last ${state.c} >> log"}, set: {done: result.ok}}
`)
	id := m.ok("graph", "run", "g.yaml", "--approve", "all", "--detach", "--input", `{"word": "; touch m"}`)
	m.await("the third effect", func() bool { return strings.Contains(m.read("log"), "third") })
	assert.Contains(t, m.ok("graph", "draw", id), "third<br>tool shell<br>running")
	m.killHost()
	m.write("go", "")

	attached := m.run("attach", id).exits(0)
	assert.JSONEq(t, `{"word": "; touch m", "a": 1, "b": 2, "c": 3, "done": true}`, attached.stdout)
	assert.Equal(t, 1, strings.Count(attached.stderr, "✓ second"))
	assert.Equal(t, "; touch m\nsecond\nthird\nlast 3\n", m.read("log"))
	assert.NoFileExists(t, m.workspace+"/m")
}

func TestAFaultyGraphIsRefusedBeforeAnyEffect(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.write("g.yaml", "nodes:\n  - {id: a, tool: shell, args: {command: echo x > log}}\n  - {id: b, depends_on: [a], tool: shel}\n")
	for _, command := range []string{"check", "run"} {
		assert.Contains(t, m.run("graph", command, "g.yaml").exits(2).stderr, `g.yaml:3: nodes[1].tool: harness "coder" has no tool "shel": did you mean "shell"?`)
	}
	assert.Empty(t, m.read("log"))
}
