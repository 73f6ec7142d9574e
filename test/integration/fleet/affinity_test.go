package fleet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/presets"
)

func confined(s script.Script, c belay.Confinement) belay.WorkerOptions {
	return belay.WorkerOptions{Providers: temporaltest.Script(s), Harnesses: []harness.Definition{presets.Coder()}, Confinement: &c, HeartbeatTimeout: 3 * time.Second}
}

// withHolder returns a rig of two workers, of which r.Worker holds the workspace.
func withHolder(t *testing.T, s script.Script) (r *temporaltest.Rig, workspace string) {
	r, workspace = temporaltest.New(t, confined(s, belay.Confinement{})), t.TempDir()
	r.Options.Confinement, r.Options.StateDir = &belay.Confinement{WorkspaceRoots: []string{workspace}}, t.TempDir()
	r.StartWorker()
	return r, workspace
}

func TestRunSaysThatItWaitsForTheWorkerWithItsWorkspace(t *testing.T) {
	t.Parallel()
	r, workspace := withHolder(t, replies(call("write_file", "path", "made", "content", "x")))
	r.Worker.Stop()
	run := r.Begin(belay.Request{Workspace: workspace, Approve: approvals.AllowAll})

	assert.Contains(t, awaitDetails(t, r.Temporal, run, "Waiting for a worker"), workspace)
	eventually(t, "the run names its root", func() bool { return info(t, run).WaitingFor == "a worker that holds the workspace root "+workspace })
	assert.NoFileExists(t, filepath.Join(workspace, "made"))

	r.StartWorker()
	assert.Equal(t, harness.Completed, r.Result(run).Status)
	assert.FileExists(t, filepath.Join(workspace, "made"))
	assert.Empty(t, info(t, run).WaitingFor)
	queues := map[string]string{}
	for _, event := range events(t, r.Temporal, run) {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			queues[scheduled.GetActivityType().GetName()] = scheduled.GetTaskQueue().GetName()
		}
	}
	held := r.Tenant + ":" + workspace
	assert.Subset(t, queues, map[string]string{"belay.CallTool": held, "belay.EndTurn": held, "belay.CallModel": r.Tenant, "belay.Finish": r.Tenant})
}

func TestRunSaysThatItsQueueHasNoWorker(t *testing.T) {
	t.Parallel()
	r := temporaltest.New(t, confined(replies(), belay.Confinement{}))
	r.Worker.Stop()
	run := r.Begin(belay.Request{})
	eventually(t, "the run names its queue", func() bool { return info(t, run).WaitingFor == "a worker on the task queue "+r.Tenant })
}

func TestRunEndsWhileItsHolderIsAwayWhichThenEndsItsCommand(t *testing.T) {
	t.Parallel()
	r, workspace := withHolder(t, replies(shell("for i in $(seq 3000); do echo >> pulse; sleep 0.1; done")))
	run := r.Begin(belay.Request{Workspace: workspace, Approve: approvals.AllowAll})
	beats := func(within time.Duration) bool {
		before := read(filepath.Join(workspace, "pulse"))
		time.Sleep(within)
		return read(filepath.Join(workspace, "pulse")) != before
	}
	eventually(t, "the command runs", func() bool { return beats(glance) })

	r.Worker.Stop()
	awaitDetails(t, r.Temporal, run, "Waiting for a worker")
	require.NoError(t, run.Cancel(r.Ctx))
	assert.Equal(t, harness.Cancelled, r.Result(run).Status)
	eventually(t, "the command has outlived its run", func() bool { return beats(glance) })

	r.StartWorker()
	eventually(t, "the command has ended", func() bool { return !beats(2 * time.Second) })
}

func TestConfinedWorkerRefusesWhatItsOperatorDidNotAllow(t *testing.T) {
	t.Parallel()
	root, scripts, outside := t.TempDir(), t.TempDir(), t.TempDir()
	r := temporaltest.New(t, confined(replies(), belay.Confinement{WorkspaceRoots: []string{root + "/{tenant}"}, ScriptRoots: []string{scripts}}))
	own, others := folder(t, root, r.Tenant, "own"), folder(t, root, "other", "theirs")
	const text = "replies: [{text: Done.}]"
	foreign := write(t, filepath.Join(outside, "script.yaml"), text)
	require.NoError(t, os.Symlink(others, filepath.Join(root, r.Tenant, "link")))
	require.NoError(t, os.Symlink(foreign, filepath.Join(scripts, "link.yaml")))

	for name, c := range map[string]struct {
		request belay.Request
		refusal string
	}{
		"its own folder and script": {belay.Request{Workspace: own, Model: "script/" + write(t, filepath.Join(scripts, "ok.yaml"), text)}, ""},
		"a folder outside":          {belay.Request{Workspace: outside}, "in no worker's workspace roots"},
		"another tenant's folder":   {belay.Request{Workspace: others}, "in no worker's workspace roots"},
		"the whole tenant's folder": {belay.Request{Workspace: filepath.Dir(own)}, "in no worker's workspace roots"},
		"a link to another's":       {belay.Request{Workspace: filepath.Join(root, r.Tenant, "link")}, "is a link"},
		"a missing folder":          {belay.Request{Workspace: own + "2"}, "does not exist"},
		"a preset not listed":       {belay.Request{Workspace: own, Harness: "research"}, `no harness "research"`},
		"a harness of its own":      {belay.Request{Workspace: own, Definition: new(presets.Base())}, "only the harnesses that its operator configured"},
		"no sandbox":                {belay.Request{Workspace: own, Sandbox: harness.SandboxOff}, "sandbox"},
		"the network":               {belay.Request{Workspace: own, AllowNetwork: true}, "no network"},
		"a script outside":          {belay.Request{Workspace: own, Model: "Script/" + foreign}, "script roots"},
		"a link to that script":     {belay.Request{Workspace: own, Model: "script/" + scripts + "/link.yaml"}, "script roots"},
	} {
		result := r.Result(r.Begin(c.request))
		if c.refusal == "" {
			assert.Equal(t, harness.Completed, result.Status, result.Error)
			continue
		}
		assert.Equal(t, harness.ReasonInvalidRequest, result.Reason, name)
		assert.Contains(t, result.Error, c.refusal, name)
	}
}

func TestCommandsSeeNoOtherTenantAndCannotBeApprovedOntoTheNetwork(t *testing.T) {
	t.Parallel()
	if !sandbox.Probe().Available() {
		testenv.Missing(t, "this system has no sandbox")
	}
	root, settings := t.TempDir(), write(t, filepath.Join(t.TempDir(), "settings"), "the operator's")
	theirs := write(t, filepath.Join(folder(t, root, "other", "theirs"), "notes"), "another tenant's")
	open := write(t, filepath.Join(t.TempDir(), "open"), "anybody's")
	r := temporaltest.New(t, confined(
		replies(shell("cat "+theirs+" "+settings+" "+open+" > copy; ls $TMPDIR/.. > scratch"), call("shell", "command", "touch online", "network", true)),
		belay.Confinement{WorkspaceRoots: []string{root + "/{tenant}"}, Hidden: []string{settings}}))
	own := folder(t, root, r.Tenant, "own")

	r.Result(r.Begin(belay.Request{Workspace: folder(t, root, r.Tenant, "earlier"), Approve: approvals.AllowAll}))
	results := temporaltest.All[harness.ToolResult](t, r.Events(r.Begin(belay.Request{Workspace: own, Approve: approvals.AllowAll})), harness.ToolFinished)
	assert.Equal(t, "anybody's", read(filepath.Join(own, "copy")))
	assert.LessOrEqual(t, strings.Count(read(filepath.Join(own, "scratch")), "\n"), 1, "it sees the temporary folders of others")
	require.Len(t, results, 2)
	require.NotNil(t, results[1].Error)
	assert.Contains(t, results[1].Error.Message, "no network")
	assert.NoFileExists(t, filepath.Join(own, "online"))
}
