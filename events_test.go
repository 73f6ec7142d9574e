package belay_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/presets"
)

func TestAnEventHasNoDiffOfAFileThatTheAgentMayNotRead(t *testing.T) {
	workspace := t.TempDir()
	for _, name := range []string{"plain.txt", "secret.txt"} {
		require.NoError(t, os.WriteFile(filepath.Join(workspace, name), []byte("old\n"), 0o600))
	}
	def, err := presets.Catalog().Parse("writer.yaml", []byte(`{id: writer, extends: coder, policy: [{tool: read_file, path: secret.txt, action: deny}]}`))
	require.NoError(t, err)
	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{def}}, belaytest.Script(
		belaytest.Call("write_file", `{"path": "plain.txt", "content": "new\n"}`),
		belaytest.Call("write_file", `{"path": "secret.txt", "content": "new\n"}`), belaytest.Say("Done.")))
	run := env.Start(belay.Request{Harness: "writer", Workspace: workspace, Approve: approvals.AllowAll, Input: "Write."})
	run.Result()

	starts := belaytest.Data[harness.ToolStart](run, harness.ToolStarted)
	require.Len(t, starts, 2)
	assert.Contains(t, starts[0].Diff, "-old\n+new\n")
	assert.Empty(t, starts[1].Diff)
}
