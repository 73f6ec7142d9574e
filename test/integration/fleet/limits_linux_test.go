package fleet_test

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
)

func TestACommandOverALimitEndsAloneAndIsNotRunAgain(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	w := newCluster(t, temporaltest.Server(t)).newWorker("command_limits: {memory: 64 MiB, processes: 16}").start()
	w.awaitReadiness(http.StatusOK)
	neighbour, log := startCommand(t, w, gated), filepath.Join(w.workspace("acme", "site"), "log")
	eventually(t, "the other tenant's command is running", func() bool { return read(log) != "" })

	for want, command := range map[string]string{
		"64 MiB of memory": "(head -c 200000000 /dev/zero; sleep 60) | tail",
		"16 processes":     "for i in $(seq 20); do sleep 60 & done; wait",
	} {
		g, err := graph.Parse("graph", []byte(`nodes: [{id: build, tool: shell, args: {command: "`+command+`"}, retry: {attempts: 3}}]`))
		require.NoError(t, err)
		run, err := w.connect().AsTenant("greedy").Start(t.Context(), belay.Request{Graph: &g, Workspace: w.workspace("greedy", "site"), Approve: approvals.AllowAll})
		require.NoError(t, err)
		require.Equal(t, harness.Failed, statusOf(t, run))
		node := info(t, run).Result.Nodes[0]
		assert.Contains(t, node.Error, want)
		assert.Zero(t, node.Retries)
	}
	write(t, filepath.Join(filepath.Dir(log), "gate"), "")
	assert.Equal(t, harness.Completed, statusOf(t, neighbour))
	assert.Equal(t, "2\n3\n", read(log))
}
