package belay_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdk "go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
)

// runReporter runs a subagent that writes its variables to a file, and returns the run's
// result and the file's content.
func runReporter(t *testing.T, confinement *belay.Confinement, req belay.Request) (harness.Result, string) {
	root := t.TempDir()
	req.Input, req.Approve, req.Workspace = "Work.", approvals.AllowAll, filepath.Join(root, "project")
	require.NoError(t, os.Mkdir(req.Workspace, 0o700))
	if confinement != nil {
		confinement.WorkspaceRoots = []string{root}
	}
	reporter := harness.Definition{ID: "reporter", Abilities: []harness.Ability{
		workspace.Workspace{Access: workspace.Write, Shell: true},
		agent.Subagents{Kinds: map[string]agent.Kind{"same": {Description: "Uses the parent's harness."}}},
	}}
	replies := belaytest.Script(belaytest.Call("task", `{"kind": "same", "prompt": "Report."}`), belaytest.Say("Done."))
	replies.Conversations = []script.Conversation{{When: "Report.", Replies: []script.Reply{
		belaytest.Call("shell", `{"command": "printf %s \"$NODE_ENV,$GOFLAGS,$MODE\" > seen"}`), belaytest.Say("Done."),
	}}}
	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{reporter}, Confinement: confinement}, replies)
	result := env.Start(req).Result()
	seen, _ := os.ReadFile(filepath.Join(req.Workspace, "seen"))
	return result, string(seen)
}

func TestWhoseVariablesASubagentsCommandsGet(t *testing.T) {
	t.Setenv("NODE_ENV", "worker")
	t.Setenv("GOFLAGS", "worker")
	own := []string{"PATH=" + os.Getenv("PATH"), "NODE_ENV=client", "MODE=client"}
	for name, c := range map[string]struct {
		confinement *belay.Confinement
		req         belay.Request
		want        string
	}{
		"by default the worker's":     {nil, belay.Request{}, "worker,worker,"},
		"with Env, those as well":     {nil, belay.Request{Env: []string{"MODE=given"}}, "worker,worker,given"},
		"with Environ, the client's":  {nil, belay.Request{Environ: own, Env: []string{"MODE"}}, "client,,client"},
		"a confined worker's, always": {&belay.Confinement{}, belay.Request{Environ: own}, "worker,worker,"},
	} {
		result, seen := runReporter(t, c.confinement, c.req)
		assert.Equal(t, harness.Completed, result.Status, "%s: %s", name, result.Error)
		assert.Equal(t, c.want, seen, name)
	}

	result, seen := runReporter(t, &belay.Confinement{}, belay.Request{Env: []string{"NODE_ENV=client"}})
	assert.Contains(t, result.Error, "lets no run set variables")
	assert.Empty(t, seen)
}

func TestAClusterTakesNoVariablesFromAClient(t *testing.T) {
	t.Parallel()
	client, err := belay.Connect(t.Context(), belay.Config{Database: filepath.Join(t.TempDir(), "belay.db"), Temporal: unusedTemporal{}})
	require.NoError(t, err)
	defer client.Close()
	_, err = client.Start(t.Context(), belay.Request{Input: "Work.", Env: []string{"MODE=test"}})
	assert.ErrorIs(t, err, belay.ErrInvalid)
	assert.ErrorContains(t, err, "set them on the workers")
}

// unusedTemporal panics if it is used.
type unusedTemporal struct{ sdk.Client }
