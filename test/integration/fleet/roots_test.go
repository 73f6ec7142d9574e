package fleet_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func setRoots(roots ...string) func(*belay.WorkerOptions) {
	return func(o *belay.WorkerOptions) { o.Confinement = &belay.Confinement{WorkspaceRoots: roots} }
}

// openRun returns a run that waits for approval to write the file "made", in the workspace
// root/TENANT/site. Its worker holds root.
func openRun(t *testing.T, root string) (r *temporaltest.Rig, run *belay.Run, workspace string) {
	options := confined(replies(call("write_file", "path", "made", "content", "x")), belay.Confinement{WorkspaceRoots: []string{root}})
	options.HeartbeatTimeout = time.Second
	r = temporaltest.New(t, options)
	workspace = folder(t, root, r.Tenant, "site")
	run = r.Begin(belay.Request{Workspace: workspace})
	r.Await(run, harness.ApprovalRequested, 1)
	return r, run, workspace
}

func TestAnOpenRunMovesToTheRootThatNowHoldsItsWorkspace(t *testing.T) {
	t.Parallel()
	for name, newRoot := range map[string]func(root, workspace string) string{
		"a wider root":      func(root, _ string) string { return filepath.Dir(root) },
		"a narrower root":   func(_, workspace string) string { return workspace },
		"a root per tenant": func(root, _ string) string { return root + "/{tenant}" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := folder(t, t.TempDir(), "work")
			r, run, workspace := openRun(t, root)
			redeploy(r, setRoots(newRoot(root, workspace)))
			setRoots()(&r.Options)
			r.StartWorker() // This one can only point the run to the other.

			require.NoError(t, run.Approve(r.Ctx, ""))
			assert.Equal(t, harness.Completed, r.Result(run).Status)
			assert.FileExists(t, filepath.Join(workspace, "made"))
		})
	}
}

func TestARunWhoseRootIsGoneSaysSoAndMovesWhenItCan(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	r, run, workspace := openRun(t, root)
	redeploy(r, setRoots(t.TempDir()))
	require.NoError(t, run.Approve(r.Ctx, ""))
	awaitPause(t, run, "no worker has listed the workspace root "+root)

	redeploy(r, setRoots(workspace))
	assert.Equal(t, harness.Completed, r.Result(run).Status)
	assert.FileExists(t, filepath.Join(workspace, "made"))
}

func TestARunPausesWhileItsWorkspaceFolderIsMissing(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*belay.WorkerOptions){
		"on a confined worker":   func(*belay.WorkerOptions) {},
		"on one that trusts all": func(o *belay.WorkerOptions) { o.Confinement = nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, run, workspace := openRun(t, t.TempDir())
			redeploy(r, change)
			require.NoError(t, os.Remove(workspace))
			require.NoError(t, run.Approve(r.Ctx, ""))
			awaitPause(t, run, workspace+" does not exist")

			folder(t, workspace)
			assert.Equal(t, harness.Completed, r.Result(run).Status)
			assert.FileExists(t, filepath.Join(workspace, "made"))
		})
	}
}
