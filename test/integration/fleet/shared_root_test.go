package fleet_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

// sharedRoot is a run whose command was started by one of two workers that share a root. The
// command beats until the file "finish" appears.
type sharedRoot struct {
	*temporaltest.Rig
	run       *belay.Run
	workspace string
}

// interruptCommand stops the command's holder, and returns once its peer has met the call.
// StartWorker then starts the holder again.
func interruptCommand(t *testing.T, heartbeatTimeout time.Duration) sharedRoot {
	workspace := t.TempDir()
	options := confined(
		replies(shell("echo began >> log; for i in $(seq 3000); do test -e finish && break; echo >> pulse; sleep 0.1; done; echo ended")),
		belay.Confinement{WorkspaceRoots: []string{workspace}})
	options.HeartbeatTimeout = heartbeatTimeout
	r := temporaltest.New(t, options)
	s := sharedRoot{r, r.Begin(belay.Request{Workspace: workspace}), workspace}
	r.Await(s.run, harness.ApprovalRequested, 1)
	require.NoError(t, s.run.Approve(r.Ctx, ""))
	eventually(t, "the command runs", func() bool { return s.beats(glance) })
	t.Cleanup(func() {
		write(t, filepath.Join(workspace, "finish"), "")
		eventually(t, "the command has ended", func() bool { return !s.beats(time.Second) })
	})

	holder, holderState := r.Worker, r.Options.StateDir
	r.Options.StateDir = t.TempDir()
	r.StartWorker()
	r.Options.StateDir = holderState
	holder.Stop()
	s.awaitWarning(t, 1)
	return s
}

func (s sharedRoot) beats(within time.Duration) bool {
	before := read(filepath.Join(s.workspace, "pulse"))
	time.Sleep(within)
	return read(filepath.Join(s.workspace, "pulse")) != before
}

// awaitWarning returns when the run has said for the nth time that it waits for the holder.
func (s sharedRoot) awaitWarning(t *testing.T, nth int) {
	t.Helper()
	for event, err := range s.run.Events(s.Ctx, 0) {
		require.NoError(t, err)
		require.NotEqual(t, harness.EffectUnknown, event.Type)
		if event.Type == harness.Warning && strings.Contains(string(event.Data), "the worker that started it") {
			nth--
		}
		if nth == 0 {
			return
		}
	}
	t.Fatal("the run has ended")
}

func TestACallWaitsForTheWorkerThatHoldsItsCommand(t *testing.T) {
	t.Parallel()
	s := interruptCommand(t, 10*time.Second)
	write(t, filepath.Join(s.workspace, "finish"), "")
	s.StartWorker()

	results := temporaltest.All[harness.ToolResult](t, s.Events(s.run), harness.ToolFinished)
	require.Len(t, results, 1)
	assert.Equal(t, "ended\n", results[0].Preview)
	assert.Equal(t, "began\n", read(filepath.Join(s.workspace, "log")))
}

func TestEachRestartOfTheHolderBeginsANewWait(t *testing.T) {
	t.Parallel()
	s := interruptCommand(t, 10*time.Second)
	s.StartWorker()
	eventually(t, "the holder has the call again", func() bool {
		described, err := s.Temporal.DescribeWorkflowExecution(s.Ctx, info(t, s.run).WorkflowID, "")
		require.NoError(t, err)
		pending := described.GetPendingActivities()[0]
		// Only the holder keeps the call for long enough to send heartbeats for seconds.
		return pending.GetLastStartedTime() != nil && pending.GetLastHeartbeatTime().AsTime().Sub(pending.GetLastStartedTime().AsTime()) > 2*time.Second
	})
	s.Worker.Stop()
	s.awaitWarning(t, 2)
}

func TestACancelReachesTheWorkerThatHoldsTheCommand(t *testing.T) {
	t.Parallel()
	s := interruptCommand(t, 10*time.Second)
	require.NoError(t, s.run.Cancel(s.Ctx))
	assert.Equal(t, harness.Cancelled, s.Result(s.run).Status)
	// The peer gets time to take the call for its own, and to forget it.
	time.Sleep(3 * time.Second)
	eventually(t, "the command has outlived its run", func() bool { return s.beats(glance) })

	s.StartWorker()
	eventually(t, "the command has ended", func() bool { return !s.beats(2 * time.Second) })
}

func TestACommandIsUnknownOnceItsHolderHasStayedAway(t *testing.T) {
	t.Parallel()
	s := interruptCommand(t, time.Second)
	request := temporaltest.Data[harness.Request](t, s.Await(s.run, harness.EffectUnknown, 1))
	assert.Contains(t, request.Reason, "has been away for 20s")
}
