package fleet_test

import (
	"net/http"
	"os"
	"path/filepath"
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

const heartbeatCall, reaperCall = "RecordActivityTaskHeartbeat", "ListWorkflowExecutions"

func startCommand(t *testing.T, w *process, command string) *belay.Run {
	run, err := w.connect().AsTenant("acme").Start(t.Context(), belay.Request{
		Input: "Wait.", Model: w.model(replies(shell(command))), Workspace: w.workspace("acme", "site"), Approve: approvals.AllowAll,
	})
	require.NoError(t, err)
	return run
}

func statusOf(t *testing.T, run *belay.Run) harness.Status {
	eventually(t, "the run ends", func() bool { return info(t, run).Status.Finished() })
	return info(t, run).Status
}

func TestAWorkerNeedsOnlyWhatAKeyForTemporalCloudAllowsAndSendsFewHeartbeats(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	c := newCluster(t, temporaltest.Server(t))
	cloud := temporaltest.StartCloud(t, c.temporal.FrontendHostPort())
	w := c.newWorker("heartbeat_timeout: 30s\nretention: 30d", cloud.Env...).start()
	w.awaitReadiness(http.StatusOK)

	run := startCommand(t, w, "touch begun; sleep 20; touch ended")
	exists := func(name string) func() bool {
		return func() bool {
			_, err := os.Stat(filepath.Join(w.workspace("acme", "site"), name))
			return err == nil
		}
	}
	eventually(t, "the command begins", exists("begun"))
	before := cloud.Calls()[heartbeatCall]
	eventually(t, "the command ends", exists("ended"))
	heartbeats := cloud.Calls()[heartbeatCall] - before
	t.Logf("a command of 20 seconds sent %d heartbeats", heartbeats)
	assert.Positive(t, heartbeats)
	assert.LessOrEqual(t, heartbeats, 6)
	assert.Equal(t, harness.Completed, statusOf(t, run))
	require.NoError(t, w.end(syscall.SIGTERM))
	assert.Empty(t, cloud.Refused())

	locked := c.newWorker("", append(cloud.Env, "TEMPORAL_API_KEY=another-key")...).start()
	require.Error(t, locked.cmd.Wait())
	locked.cmd = nil
	assert.Contains(t, locked.log(), "Request unauthorized")
	assert.NotContains(t, locked.log(), "another-key")
}

func TestACancelDoesNotWaitForTheNextHeartbeat(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	w := newCluster(t, temporaltest.Server(t)).newWorker("heartbeat_timeout: 3h\nheartbeat_interval: 1h").start()
	w.awaitReadiness(http.StatusOK)
	run := startCommand(t, w, "echo begun > log; sleep 3000")
	eventually(t, "the command begins", func() bool { return read(filepath.Join(w.workspace("acme", "site"), "log")) != "" })
	require.NoError(t, run.Cancel(t.Context()))
	assert.Equal(t, harness.Cancelled, statusOf(t, run))
}

func TestOneWorkerAtATimeReapsAndAnotherTakesOverWhenItDies(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	c := newCluster(t, temporaltest.Server(t))
	var (
		clouds  [2]*temporaltest.Cloud
		workers [2]*process
	)
	for i := range workers {
		clouds[i] = temporaltest.StartCloud(t, c.temporal.FrontendHostPort())
		workers[i] = c.newWorker("heartbeat_timeout: 15s", clouds[i].Env...).start()
		workers[i].awaitReadiness(http.StatusOK)
		eventually(t, "the first worker reaps", func() bool { return clouds[0].Calls()[reaperCall] > 4*i })
	}
	assert.Zero(t, clouds[1].Calls()[reaperCall])
	_, reportsHealth := workers[1].metric("belay_effects_unknown")
	assert.False(t, reportsHealth)

	run := startCommand(t, workers[1], "echo begun > log; sleep 3000")
	eventually(t, "the command begins", func() bool { return read(filepath.Join(workers[1].workspace("acme", "site"), "log")) != "" })
	require.Error(t, workers[0].end(syscall.SIGKILL))
	require.NoError(t, c.temporal.Client().TerminateWorkflow(t.Context(), info(t, run).WorkflowID, "", "by hand"))
	assert.Equal(t, harness.Failed, statusOf(t, run))
	_, reportsHealth = workers[1].metric("belay_effects_unknown")
	assert.True(t, reportsHealth)
}
