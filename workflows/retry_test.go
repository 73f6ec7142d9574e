package workflows_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/harness"
)

func TestALostCommandRunsAgainEachTimeAPersonSaysRetry(t *testing.T) {
	t.Parallel()
	s := with(workspace.Workspace{Access: workspace.Write, Shell: true})
	s.request.Workspace, s.request.Sandbox = t.TempDir(), harness.SandboxOff
	// The command kills its own supervisor on its first two runs.
	run := s.start(t, call("shell", `{"command": "echo x >> log; test $(wc -l < log) = 3 || kill -9 $PPID"}`), done)
	run.Await(harness.ApprovalRequested)
	require.NoError(t, run.Approve(t.Context(), ""))
	log := func() string {
		content, _ := os.ReadFile(filepath.Join(s.request.Workspace, "log"))
		return string(content)
	}
	for _, want := range []string{"x\n", "x\nx\n"} {
		run.Await(harness.EffectUnknown)
		require.Equal(t, want, log())
		require.NoError(t, run.Resolve(t.Context(), "", harness.Retry))
	}
	run.completes()
	assert.Equal(t, "x\nx\nx\n", log())
	assert.Equal(t, []string{"ok"}, run.outcomes())
}
