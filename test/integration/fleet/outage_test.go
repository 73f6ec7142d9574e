package fleet_test

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
)

// gated holds its run in the middle of an effect until the test lets it go on.
const gated = "echo 2 >> log; while [ -e log ] && [ ! -e gate ]; do sleep 0.5; done; echo 3 >> log"

func TestHundredRunsOutlastAKillARollingRestartAndADatabaseCrash(t *testing.T) {
	testenv.Long(t)
	c := newCluster(t, temporaltest.Server(t))
	// They start together, so all three try to migrate the empty database.
	workers := []*process{c.newWorker("").start(), c.newWorker("").start(), c.newWorker("").start()}
	for _, w := range workers {
		w.awaitReadiness(http.StatusOK)
	}
	client, model := c.connect(), c.model(replies(shell("echo 1 >> log"), shell(gated)))
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	var followers sync.WaitGroup
	defer followers.Wait()
	defer cancel()

	faults := []func(){
		func() {
			require.Error(t, workers[0].end(syscall.SIGKILL))
			workers[0].start().awaitReadiness(http.StatusOK)
		},
		func() {
			for _, w := range workers {
				require.NoError(t, w.end(syscall.SIGTERM))
				assert.NotContains(t, w.log(), "belay.Interrupted", "handing over a call is no error")
				w.start().awaitReadiness(http.StatusOK)
			}
		},
		func() {
			c.postgres.Crash(t)
			for _, w := range workers {
				w.awaitReadiness(http.StatusServiceUnavailable)
				status, _ := w.get("/healthz")
				assert.Equal(t, http.StatusOK, status, "a restart would not bring the database back")
			}
			c.postgres.Start(t)
		},
	}
	var (
		runs       []*belay.Run
		workspaces []string
	)
	for wave, fault := range faults {
		first := len(runs)
		for i := first; i < 100*(wave+1)/len(faults); i++ {
			tenant := fmt.Sprint("tenant", i%4)
			workspace := workers[i%3].workspace(tenant, fmt.Sprint(i))
			run, err := client.AsTenant(tenant).Start(ctx, belay.Request{Input: "Count.", Model: model, Workspace: workspace, Approve: approvals.AllowAll})
			require.NoError(t, err)
			runs, workspaces = append(runs, run), append(workspaces, workspace)
			if i < first+3 {
				followers.Go(func() { follow(ctx, t, run) })
			}
		}
		// Each worker now has a command running, and the rest of the wave is anywhere before that.
		for _, workspace := range workspaces[first : first+3] {
			eventually(t, "a command is running", func() bool { return read(filepath.Join(workspace, "log")) == "1\n2\n" })
		}
		fault()
		for _, workspace := range workspaces[first:] {
			write(t, filepath.Join(workspace, "gate"), "")
		}
	}

	for i, run := range runs {
		follow(ctx, t, run)
		assert.Equal(t, "1\n2\n3\n", read(filepath.Join(workspaces[i], "log")), "run %d", i)
	}
	followers.Wait()
	assert.Len(t, runs, 100)

	_, metrics := workers[0].get("/metrics")
	for _, name := range []string{
		`belay_runs_finished_total{belay_run_reason="answered",belay_run_status="completed"}`, `gen_ai_tool_name="shell"`,
		"belay_tool_duration_seconds_bucket", "gen_ai_client_operation_duration_seconds_count", "gen_ai_client_token_usage_sum",
		"temporal_activity_schedule_to_start_latency_seconds_bucket", "temporal_worker_task_slots_available",
	} {
		assert.Contains(t, metrics, name)
	}
	built, err := buildinfo.ReadFile(c.program)
	require.NoError(t, err)
	var linked []string
	for _, module := range built.Deps {
		linked = append(linked, module.Path)
	}
	assert.Contains(t, linked, "go.temporal.io/sdk")
	assert.NotContains(t, linked, "go.temporal.io/server")
}

// follow reads a run's events to its end, which must be a clean one.
func follow(ctx context.Context, t *testing.T, run *belay.Run) {
	var last harness.Event
	counts := map[harness.EventType]int{}
	for event, err := range run.Events(ctx, 0) {
		if !assert.NoError(t, err) || !assert.Equal(t, last.Seq+1, event.Seq) || !assert.NotEqual(t, harness.EffectUnknown, event.Type, "%s", event.Data) {
			return
		}
		last = event
		counts[event.Type]++
	}
	var result harness.Result
	assert.NoError(t, last.Decode(&result))
	assert.Equal(t, harness.Completed, result.Status, result.Error)
	assert.Equal(t, []int{3, 2, 2}, []int{counts[harness.ModelFinished], counts[harness.ToolStarted], counts[harness.ToolFinished]})
}
