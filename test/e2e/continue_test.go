package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFailedGraphGoesOnWithACorrectedFile(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	const original = `
state: {version: none}
nodes:
  - {id: pay, tool: shell, args: {command: "echo pay ${state.version} >> log"}}
  - {id: slow, depends_on: [pay], tool: shell, args: {command: "echo slow >> log; sleep 600"}}
  - {id: ship, depends_on: [slow], tool: shell, args: {command: "ecko ship ${state.version} >> log"}}
`
	m.write("g.yaml", original)
	m.ok("graph", "run", "g.yaml", "--id", "first", "--approve", "all", "--detach", "--input", `{"version": "1.4"}`)
	m.await("the slow command", func() bool { return strings.Contains(m.read("log"), "slow") })
	m.ok("cancel", "first")

	assert.Contains(t, m.ok("show", "first"), "resolve first eff-")
	assert.Contains(t, m.run("continue", "first").exits(2).stderr, "resolve first eff-")
	m.ok("resolve", "first", "--as", "happened")
	failed := m.run("continue", "first", "--id", "second").exits(1)
	assert.Contains(t, failed.stderr, "✓ pay · kept from first")
	assert.Contains(t, failed.stderr, "continue second")
	assert.Contains(t, m.run("continue", "first").exits(2).stderr, "already been continued as second")

	m.write("g.yaml", strings.Replace(original, "echo pay", "echo repay", 1))
	assert.Contains(t, m.run("continue", "second", "--graph", "g.yaml").exits(2).stderr, "node pay has finished")
	m.write("g.yaml", "\ufeff"+strings.NewReplacer("ecko", "echo", "\n", "\r\n").Replace(original))
	m.run("continue", "second", "--graph", "g.yaml", "--input", `{"version": "1.5"}`).exits(2)
	assert.Contains(t, m.run("continue", "second", "--graph", "g.yaml").exits(0).stderr, `"version" keeps the value`)
	assert.Equal(t, "pay 1.4\nslow\nship 1.4\n", m.read("log"))
}
