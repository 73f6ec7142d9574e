package graphs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

const examples = "../../../examples/graphs"

// example starts an example on the coder harness, with its script if it has one.
func example(t *testing.T, name string, req belay.Request) (*desk, *belay.Run) {
	t.Parallel()
	g, err := graph.Load(filepath.Join(examples, name+".yaml"))
	require.NoError(t, err)
	script := filepath.Join(examples, name+".script.yaml")
	if _, err := os.Stat(script); err == nil {
		req.Model = "script/" + script
	}
	req.Graph = &g
	d := &desk{Rig: temporaltest.New(t, belay.WorkerOptions{}), t: t}
	run, err := d.Start(d.Ctx, req)
	require.NoError(t, err)
	return d, run
}

func TestExampleOfReviewersWithAQuorum(t *testing.T) {
	d, run := example(t, "review", belay.Request{Workspace: t.TempDir()})
	result := d.completes(run)
	assert.Equal(t, "Merge it once the empty list is handled.", result.Text)
	assert.Equal(t, "cancelled", statuses(result)["style"])
	starts := temporaltest.All[harness.RunStart](t, d.Events(run), harness.RunStarted)
	assert.Contains(t, starts[len(starts)-1].Task, "correctness: An empty list is not handled.\nsecurity: No input reaches a shell.\n")
}

func TestExampleOfRepairUntilGreen(t *testing.T) {
	d, run := example(t, "repair", belay.Request{Workspace: t.TempDir(), Approve: approvals.AllowAll})
	assert.Equal(t, "The test passes. Repairs: 1.", d.completes(run).Text)
}

func TestExampleOfAnApprovalWithNoModel(t *testing.T) {
	workspace := t.TempDir()
	d, run := example(t, "approval", belay.Request{Workspace: workspace})
	d.Await(run, harness.ApprovalRequested, 1)
	assert.NoFileExists(t, filepath.Join(workspace, "refund-42.txt"))
	require.NoError(t, run.Approve(d.Ctx, ""))
	assert.JSONEq(t, `{"order": "42", "amount": 20, "payout": 15, "recorded": true}`, string(d.completes(run).Output))
	written, err := os.ReadFile(filepath.Join(workspace, "refund-42.txt"))
	require.NoError(t, err)
	assert.Equal(t, "Pay 15 for order 42.\n", string(written))
}

func TestExampleOfAPlannedGraph(t *testing.T) {
	d, run := example(t, "planned", belay.Request{Workspace: examples})
	d.Await(run, harness.ApprovalRequested, 1)
	require.NoError(t, run.Approve(d.Ctx, ""))
	assert.Equal(t, "It works out a refund, and records it once a person agrees.", d.completes(run).Text)
}
