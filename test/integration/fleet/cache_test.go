package fleet_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestAWorkerKeepsOnlySomeWaitingRunsInMemory(t *testing.T) {
	t.Parallel()
	c := newCluster(t, temporaltest.Server(t))
	w := c.newWorker("max_cached_runs: 3").start()
	w.awaitReadiness(http.StatusOK)
	client := c.connect().AsTenant("acme")
	request := belay.Request{Input: "Work.", Model: c.model(replies(shell("rm -f a.txt"))), Workspace: w.workspace("acme", "site")}

	var runs []*belay.Run
	for range 6 {
		run, err := client.Start(t.Context(), request)
		require.NoError(t, err)
		runs = append(runs, run)
		eventually(t, "the run waits", func() bool { return info(t, run).Status == harness.AwaitingInput })
	}
	cached, found := w.metric("temporal_sticky_cache_size")
	require.True(t, found)
	assert.LessOrEqual(t, int(cached), 3)

	for _, run := range runs {
		require.NoError(t, run.Approve(t.Context(), ""))
		eventually(t, "the run completes", func() bool { return info(t, run).Status == harness.Completed })
	}
}
