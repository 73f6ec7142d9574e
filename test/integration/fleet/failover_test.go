package fleet_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
)

func TestRunsGoOnWhenThePrimaryTurnsReadOnlyAndKeepsItsConnections(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	pair := storetest.StartPair(t)
	countThrough(t, pair.Database(t), func([]*process) { pair.SwitchOver(t) })
}

func TestRunsGoOnThroughAFailoverBehindPgBouncer(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	pair := storetest.StartPair(t)
	pooler := storetest.StartPooler(t, pair.Primary)
	countThrough(t, pooler.URL(pair.Database(t))+"&"+store.PoolerSetting, func(workers []*process) {
		pair.FailOver(t)
		// The pooler still leads to the old primary, which is now a standby.
		for _, w := range workers {
			eventually(t, "the worker says that it cannot write", func() bool {
				status, _ := w.get("/readyz")
				return status == http.StatusServiceUnavailable && strings.Contains(w.log(), `"not ready"`) && strings.Contains(w.log(), store.ErrReadOnly.Error())
			})
		}
		pooler.PointAt(t, pair.Primary)
	})
}

// countThrough has two workers run commands that append to files, and calls fault when some of the
// runs are in the middle of an effect and the others have just been started.
func countThrough(t *testing.T, database string, fault func([]*process)) {
	c := newClusterOn(t, temporaltest.Server(t), database)
	workers := []*process{c.newWorker("").start(), c.newWorker("").start()}
	for _, w := range workers {
		w.awaitReadiness(http.StatusOK)
	}
	client, model := c.connect().AsTenant("acme"), c.model(replies(shell("echo 1 >> log"), shell(gated)))
	runs := map[string]*belay.Run{}
	for i := range 12 {
		workspace := workers[i%2].workspace("acme", fmt.Sprint(i))
		run, err := client.Start(t.Context(), belay.Request{Input: "Count.", Model: model, Workspace: workspace, Approve: approvals.AllowAll})
		require.NoError(t, err)
		runs[workspace] = run
		if i < 4 {
			eventually(t, "a command is running", func() bool { return read(filepath.Join(workspace, "log")) == "1\n2\n" })
		}
	}
	fault(workers)

	eventually(t, "the client has found the new primary", func() bool { return client.Ping(t.Context()) == nil })
	for workspace := range runs {
		write(t, filepath.Join(workspace, "gate"), "")
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for workspace, run := range runs {
		follow(ctx, t, run)
		assert.Equal(t, "1\n2\n3\n", read(filepath.Join(workspace, "log")))
	}
	for _, w := range workers {
		w.awaitReadiness(http.StatusOK)
	}
}
