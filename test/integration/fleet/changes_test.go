package fleet_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestAnyWorkerOfARootCanUndoWhatAnotherDid(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	options := confined(replies(call("write_file", "path", "made", "content", "x\n"), call("shell", "command", "ls -A ../.belay > seen")),
		belay.Confinement{WorkspaceRoots: []string{root}})
	r := temporaltest.NewOn(t, storetest.StartPostgres(t).Database(t), options)
	workspace := folder(t, root, "site")
	run := r.Begin(belay.Request{Workspace: workspace, Approve: approvals.AllowAuto})
	result := r.Result(run)
	require.NotNil(t, result.Changes, result.Error)
	assert.Equal(t, harness.Size{Files: 2, Added: 1}, result.Changes.Size, "commands see no checkpoints")

	redeploy(r, func(o *belay.WorkerOptions) { o.StateDir = t.TempDir() })
	setRoots()(&r.Options)
	r.StartWorker() // This one can only point the task to the other.
	for range 3 {
		diff, err := run.Diff(r.Ctx, belay.DiffOptions{})
		require.NoError(t, err)
		assert.Contains(t, string(diff.Patch), "+++ b/made\n")
	}
	_, err := run.Undo(r.Ctx, belay.UndoOptions{})
	require.NoError(t, err)
	assert.NoFileExists(t, filepath.Join(workspace, "made"))

	for _, refused := range []belay.Request{{Workspace: workspace, Worktree: true}, {Workspace: workspace, Writable: []string{root}}, {Workspace: root + "/.belay"}} {
		assert.Equal(t, harness.ReasonInvalidRequest, r.Result(r.Begin(refused)).Reason)
	}
}
