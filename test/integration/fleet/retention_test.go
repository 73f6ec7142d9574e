package fleet_test

import (
	"errors"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/presets"
)

func TestASweepRunsOnlyWhereConfiguredAndLeavesWhatAForkNeeds(t *testing.T) {
	t.Parallel()
	r := temporaltest.New(t, belay.WorkerOptions{Providers: temporaltest.Script(script.Script{Replies: []script.Reply{{Text: "First."}, {Text: "Second."}}})})
	lone, base := r.Begin(belay.Request{Harness: "base"}), r.Begin(belay.Request{Harness: "base"})
	r.Result(lone)
	last := int64(len(r.Events(base)))
	schedule := r.Temporal.ScheduleClient().GetHandle(r.Ctx, wire.PruneSchedule(r.Config.TaskQueue))
	_, err := schedule.Describe(r.Ctx)
	require.ErrorAs(t, err, new(*serviceerror.NotFound))
	fork, err := base.Fork(r.Ctx, last, belay.Request{Input: "Go on.", TaskQueue: r.Tenant + "-later"})
	require.NoError(t, err)

	r.Worker.Stop()
	r.Options.Retention = time.Nanosecond
	r.StartWorker()
	eventually(t, "the sweep removes the run", func() bool {
		_, err := r.Run(r.Ctx, lone.ID())
		return errors.Is(err, belay.ErrNotFound)
	})
	_, err = lone.Fork(r.Ctx, 1, belay.Request{})
	assert.Error(t, err)
	var failures []error
	for _, err := range base.Events(r.Ctx, 0) {
		failures = append(failures, err)
	}
	assert.Equal(t, []error{&belay.GapError{Earliest: last - 1}}, failures)

	// The Schedule outlives the setting, and must then do nothing.
	r.Worker.Stop()
	r.Options.Retention = 0
	r.StartWorker()
	config := r.Config
	config.TaskQueue += "-later"
	r.Client, err = belay.Connect(r.Ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	r.StartWorker()
	assert.Equal(t, "Second.", r.Result(fork).Text)
	sweep, err := r.Temporal.ExecuteWorkflow(r.Ctx, client.StartWorkflowOptions{TaskQueue: r.Config.TaskQueue}, wire.PruneWorkflow)
	require.NoError(t, err)
	require.NoError(t, sweep.Get(r.Ctx, nil))
	assert.Equal(t, harness.Completed, info(t, fork).Status)
}

func TestARunWithARemovedOnesIDInheritsNothingFromAWorkersMemory(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	options := belay.WorkerOptions{
		Harnesses: presets.Catalog().Bases, Confinement: &belay.Confinement{},
		Providers: temporaltest.Script(replies(call("write_file", "path", "note", "content", "mine"))),
	}
	r := temporaltest.New(t, options)
	// Several workers bind each run, and only one of them sees it finish.
	r.Options.Confinement = &belay.Confinement{WorkspaceRoots: []string{root}}
	r.StartWorker()
	r.StartWorker()

	for i := range 4 {
		workspace := folder(t, root, strconv.Itoa(i))
		run := r.Begin(belay.Request{ID: "again", Harness: "coder", Workspace: workspace, Approve: approvals.AllowAll})
		require.Equal(t, harness.Completed, r.Result(run).Status)
		require.Equal(t, "mine", read(filepath.Join(workspace, "note")), "run %d wrote in its own workspace", i)
		events(t, r.Temporal, run)
		pruned, err := r.Prune(r.Ctx, belay.PruneOptions{OlderThan: time.Nanosecond})
		require.NoError(t, err)
		require.Equal(t, 1, pruned.Runs)
	}
}
