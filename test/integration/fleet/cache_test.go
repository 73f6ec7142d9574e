package fleet_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestAWorkerKeepsOnlySomeWaitingRunsInMemory(t *testing.T) {
	t.Parallel()
	const cached, waiting = 3, 6
	c := newCluster(t, temporaltest.Server(t))
	w := c.newWorker("max_cached_runs: 3").start()
	w.awaitReadiness(http.StatusOK)
	f := measuredFleet{cluster: c, workers: []*process{w}, client: c.connect().AsTenant("acme")}

	runs := f.start(waiting, approvals.AskAlways, shell("rm -f a.txt"))
	eventually(t, "the runs wait", func() bool {
		pending, _ := w.metric("belay_requests_pending")
		return pending == waiting
	})
	size, found := w.metric("temporal_sticky_cache_size")
	require.True(t, found)
	assert.LessOrEqual(t, int(size), cached)

	for _, run := range runs {
		require.NoError(t, run.Approve(t.Context(), ""))
	}
	f.finish(runs)
}
