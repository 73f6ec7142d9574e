package fleet_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/gittest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/presets"
)

// withRepositories returns a rig whose worker offers one repository under several names.
func withRepositories(t *testing.T, play func(*gittest.Server) script.Script) (*temporaltest.Rig, *gittest.Server) {
	t.Parallel()
	server := gittest.Start(t, "echo one > a.txt; git add .; git commit -qm first; git branch release/1; git branch secret")
	site := belay.Repository{URL: server.URL, TokenFile: server.TokenFile, Tenants: []string{"*"}, Refs: []string{"trunk", "release/*"}, Push: true}
	readOnly, foreign := site, site
	readOnly.Push, readOnly.Refs, foreign.Tenants = false, nil, []string{"other"}
	coder, _ := presets.Catalog().Base("coder")
	coder.Setup = "echo setup >> setup.txt"
	return temporaltest.New(t, belay.WorkerOptions{
		Providers: temporaltest.Script(play(server)), Harnesses: []harness.Definition{coder},
		Confinement: &belay.Confinement{
			WorkspaceRoots: []string{t.TempDir() + "/{tenant}"},
			Repositories:   map[string]belay.Repository{"site": site, "read-only": readOnly, "foreign": foreign},
		},
	}), server
}

func TestARunWorksInACloneAndItsResultIsADiffOrABranch(t *testing.T) {
	r, server := withRepositories(t, func(server *gittest.Server) script.Script {
		snoop := "echo two > a.txt; cat " + server.TokenFile + "; env; cat .git/config; ls ../../.belay/clones"
		return script.Script{Replies: []script.Reply{shell(snoop), {Text: "Done."}, shell("echo three >> a.txt"), {Text: "Done."}}}
	})
	req := belay.Request{Repository: "site", Ref: "release/1", Session: "s", Approve: approvals.AllowAll}
	first := r.Begin(req)
	require.Equal(t, harness.Completed, r.Result(first).Status)
	for _, event := range r.Events(first) {
		assert.NotContains(t, string(event.Data), gittest.Token)
		assert.NotContains(t, string(event.Data), server.URL)
	}
	diff, err := first.Diff(r.Ctx, belay.DiffOptions{})
	require.NoError(t, err)
	assert.Contains(t, string(diff.Patch), "-one\n+two\n")
	assert.Contains(t, string(diff.Patch), "+setup\n", "the diff has all that a push sends")
	pushed, err := first.Push(r.Ctx)
	require.NoError(t, err)
	assert.Equal(t, pushed.Commit+"\ntwo", server.Run("git rev-parse "+pushed.Branch+"; git show "+pushed.Branch+":a.txt"))

	req.Ref = "misspelt"
	require.Equal(t, harness.Failed, r.Result(r.Begin(req)).Status)
	req.Ref = ""
	second, workspace := r.Begin(req), info(t, first).Workspace
	require.Equal(t, harness.Completed, r.Result(second).Status)
	assert.Equal(t, workspace, info(t, second).Workspace)
	again, err := second.Push(r.Ctx)
	require.NoError(t, err)
	assert.Equal(t, pushed.Branch, again.Branch)
	assert.Equal(t, "two\nthree", server.Run("git show "+pushed.Branch+":a.txt"))
	assert.Equal(t, "setup\n", read(filepath.Join(workspace, "setup.txt")), "the setup command runs once in a clone")

	fork, err := second.Fork(r.Ctx, info(t, second).LastSeq, belay.Request{Input: "Go on."})
	require.NoError(t, err)
	r.Result(fork)
	assert.Equal(t, workspace, info(t, fork).Workspace)

	moved, err := second.Fork(r.Ctx, info(t, second).LastSeq, belay.Request{Input: "Go on.", Ref: "trunk"})
	require.NoError(t, err)
	assert.Contains(t, string(r.Await(moved, harness.Warning, 1).Data), "has a new clone")

	r.Result(moved)
	// This run names the clone by its path, and outlasts the runs that asked for the repository.
	visitor := r.Begin(belay.Request{Workspace: info(t, moved).Workspace})
	waiting := r.Begin(belay.Request{Repository: "site"})
	r.Await(waiting, harness.ApprovalRequested, 1)
	assert.NotEqual(t, workspace, info(t, waiting).Workspace)
	_, err = waiting.Push(r.Ctx)
	assert.ErrorContains(t, err, "still working")
	r.Worker.Stop()
	r.Options.Retention = time.Nanosecond
	r.StartWorker()
	eventually(t, "retention removes the clone", func() bool {
		_, err := os.Stat(workspace)
		return err != nil
	})
	assert.DirExists(t, info(t, waiting).Workspace)
	assert.DirExists(t, info(t, visitor).Workspace)
}

func TestATokenThatIsReplacedWhileACommandRunsStaysHidden(t *testing.T) {
	r, server := withRepositories(t, func(server *gittest.Server) script.Script {
		return replies(shell("echo > begun; until [ -e gate ]; do sleep 0.1; done; cat " + server.TokenFile + " > seen"))
	})
	run := r.Begin(belay.Request{Repository: "site", Approve: approvals.AllowAll})
	workspace := info(t, run).Workspace
	eventually(t, "the command runs", func() bool { return read(filepath.Join(workspace, "begun")) != "" })
	require.NoError(t, os.Rename(write(t, server.TokenFile+".new", "renewed"), server.TokenFile))
	write(t, filepath.Join(workspace, "gate"), "")
	r.Result(run)
	assert.Empty(t, read(filepath.Join(workspace, "seen")))
}

func TestARunGetsOnlyWhatTheOperatorAllows(t *testing.T) {
	r, _ := withRepositories(t, func(*gittest.Server) script.Script { return replies() })
	for want, req := range map[string]belay.Request{
		`no repository "absent"`:          {Repository: "absent"},
		`no repository "foreign"`:         {Repository: "foreign"},
		"matches trunk or release/*":      {Repository: "site", Ref: "secret"},
		"only its default branch":         {Repository: "read-only", Ref: "secret"},
		`has no branch or tag "release/2`: {Repository: "site", Ref: "release/2"},
	} {
		run := r.Begin(req)
		assert.Contains(t, r.Result(run).Error, want)
		assert.NoDirExists(t, info(t, run).Workspace)
	}
	run := r.Begin(belay.Request{Repository: "read-only", Approve: approvals.AllowAll})
	require.Equal(t, harness.Completed, r.Result(run).Status)
	_, err := run.Push(r.Ctx)
	assert.ErrorContains(t, err, "allows no push")

	for want, req := range map[string]belay.Request{
		"have a workspace root":    {Input: "Work.", Repository: "site", TaskQueue: "without-roots"},
		"a ref needs a repository": {Input: "Work.", Ref: "trunk"},
	} {
		_, err = r.Start(r.Ctx, req)
		assert.ErrorIs(t, err, belay.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestARunPausesWhileItsRepositoryIsDown(t *testing.T) {
	r, server := withRepositories(t, func(*gittest.Server) script.Script { return replies() })
	server.Down.Store(true)
	run := r.Begin(belay.Request{Repository: "site", Approve: approvals.AllowAll})
	pause := temporaltest.Data[harness.Pause](t, r.Await(run, harness.RunPaused, 1))
	assert.Equal(t, harness.PauseToolUnavailable, pause.Reason)
	assert.Contains(t, pause.Detail, "503")
	server.Down.Store(false)
	assert.Equal(t, harness.Completed, r.Result(run).Status)
}
