package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckingAGraphRefusesArgumentsThatDoNotFit(t *testing.T) {
	homeWithSettings(t, "")
	dir := t.TempDir()
	file, own := filepath.Join(dir, "g.yaml"), filepath.Join(dir, "own.yaml")
	require.NoError(t, os.WriteFile(own, []byte(
		"{id: own, extends: coder, abilities: [notes, virtual_files, session_search, {type: mcp, command: [absent-server]}]}"), 0o600))
	for _, c := range []struct{ harness, node, want string }{
		{"coder", `tool: shell, args: {command: "echo ${state.a}", timeout_seconds: "${state.n}"}`, ""},
		{"coder", `tool: shell, args: {comand: "echo ${state.a}"}`, `["comand"]`},
		{"coder", `tool: shell, args: {command: ls, timeout_seconds: soon}`, `want "integer"`},
		{"coder", `tool: read_file`, `missing properties: ["path"]`},
		{"coder", `plan: {goal: Go., catalog: [{tool: shel}]}`, `did you mean "shell"?`},
		{own, `tool: save_note, args: {name: a}`, `missing properties: ["text"]`},
		{own, `tool: of_the_server, args: {any: 1}`, ""},
	} {
		require.NoError(t, os.WriteFile(file, []byte("nodes:\n  - {id: a, "+c.node+"}\n"), 0o600))
		stdout, stderr, status := commandLine(t, "graph", "check", "--harness", c.harness, file)
		if c.want == "" {
			assert.Contains(t, stdout, "is valid", stderr)
			continue
		}
		assert.Equal(t, 2, status, c.node)
		assert.Contains(t, stderr, "g.yaml:2: nodes[0].", c.node)
		assert.Contains(t, stderr, c.want, c.node)
	}
}
