package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/trace"
)

func TestATraceNeedsNoHostAndShowsNoSecretOrControl(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.ok("run", "--id", "traced", "--approve", "all", "--model", m.script(`
replies:
  - tool_calls: [{name: shell, arguments: {command: "API_TOKEN=hunter2 env | grep API_; echo '\e[2J<i>'; exit 3"}}]
  - text: It failed.
`), "try it")
	m.ok("stop")

	tree, page, raw := m.ok("trace", "traced"), m.ok("trace", "traced", "--html"), m.ok("trace", "traced", "--json")
	for _, output := range []string{tree, page, raw} {
		assert.Contains(t, output, "API_TOKEN=[redacted]")
		assert.NotContains(t, output, "hunter2")
		assert.NotContains(t, output, "\x1b")
	}
	assert.Contains(t, tree, "completed: answered")
	assert.Contains(t, tree, "exit 3 · allowed")
	assert.Contains(t, page, "&lt;i&gt;")

	var root trace.Step
	m.decode(&root, "trace", "traced", "--json")
	require.NotNil(t, root.Run)
	assert.Equal(t, 2, root.Run.ModelCalls)

	assert.Empty(t, m.ok("trace", "traced", "--html", "trace.html"))
	assert.Equal(t, page+"\n", m.read("trace.html"))
	assert.Contains(t, m.run("trace", "absent").exits(2).stderr, `there is no run "absent"`)
	m.run("status").exits(1)
}
