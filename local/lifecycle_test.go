package local

import (
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/server/common/primitives"

	"github.com/belay/belay/internal/localhost"
)

func TestManyAtOnceStartOneHost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var states [4]localhost.State
	var errs [4]error
	var wg sync.WaitGroup
	for i := range states {
		wg.Go(func() { states[i], errs[i] = localhost.Ensure(r.ctx, r.options()) })
	}
	wg.Wait()
	for i := range states {
		require.NoError(t, errs[i])
		assert.Equal(t, states[0], states[i])
	}
	log, err := os.ReadFile(localhost.LogPath(r.home))
	require.NoError(t, err)
	assert.NotContains(t, string(log), "already running")

	_, err = Start(r.ctx, Options{Home: r.home})
	assert.ErrorContains(t, err, "already running")
	assert.Equal(t, states[0], r.ensure(), "a refused start disturbs nothing")
}

func TestWorkflowAndClientSurviveKill(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.ensure()
	run, release := r.startHolding(r.client())
	finishedBy := await[int](r, run)

	r.kill(first)
	second, err := localhost.Revive(r.ctx, r.options())
	require.NoError(t, err)
	release()

	assert.NotEqual(t, first.PID, second.PID)
	assert.Equal(t, first.Token, second.Token)
	assert.Equal(t, second.PID, <-finishedBy)
}

func TestHostKeepsItsPortsAndClientFollowsIfItCannot(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ports, err := freePorts(0)
	require.NoError(t, err)
	lastTemporal, lastUI := address(ports[primitives.HistoryService]), address(ports[primitives.MatchingService])
	last, err := localhost.NewClaim(r.ctx, r.home, false)
	require.NoError(t, err)
	_, err = last.PublishAddresses(lastTemporal, "http://"+lastUI+"/old/")
	require.NoError(t, err)
	last.Release()

	first := r.ensure()
	assert.Equal(t, lastTemporal, first.TemporalAddress)
	assert.Contains(t, first.UIURL, lastUI)
	c := r.client()
	run := r.start(c, keyOnSignal)

	r.kill(first)
	r.eventually("another program takes the port", func() bool {
		squatter, err := net.Listen("tcp", first.TemporalAddress)
		if err == nil {
			t.Cleanup(func() { _ = squatter.Close() })
		}
		return err == nil
	})
	second := r.ensure("OPENAI_API_KEY=k")

	assert.NotEqual(t, first.TemporalAddress, second.TemporalAddress)
	require.NoError(t, c.SignalWorkflow(r.ctx, run.GetID(), "", "go", nil))
	assert.Equal(t, "k", result[string](r, run))
}

// changeProviders makes a running host out of date.
func (r *rig) changeProviders() {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.home, localhost.SettingsFile), []byte("providers: {groq: {key_from: OTHER}}"), 0o600))
}

func TestStaleHostIsReplacedOnlyWhenIdle(t *testing.T) {
	t.Parallel()
	const oldKey, newKey = "OPENAI_API_KEY=old-secret", "OPENAI_API_KEY=new-secret"
	r := newRig(t)
	first := r.ensure(oldKey)
	c := r.client()
	waiting := r.start(c, keyOnSignal)
	keyUsed := await[string](r, waiting)
	busy, release := r.startHolding(c)

	assert.Equal(t, first, r.ensure(newKey, "PATH=/elsewhere"), "variables do not count")
	r.changeProviders()
	_, err := localhost.Ensure(r.ctx, r.options(newKey))
	var stale *localhost.StaleError
	require.ErrorAs(t, err, &stale)
	assert.Equal(t, &localhost.StaleError{PID: first.PID, Differs: []string{"providers.groq of config.yaml"}, Busy: true}, stale)

	release()
	assert.Equal(t, first.PID, result[int](r, busy))
	watched, err := localhost.Revive(r.ctx, r.options(newKey))
	require.NoError(t, err)
	assert.Equal(t, first, watched, "a watchdog replaces nothing")

	assert.NotEqual(t, first.PID, r.ensure(newKey).PID)
	require.NoError(t, c.SignalWorkflow(r.ctx, waiting.GetID(), "", "go", nil))
	assert.Equal(t, "new-secret", <-keyUsed)
	for _, name := range []string{"host.json", "host.log"} {
		data, err := os.ReadFile(filepath.Join(r.home, name))
		require.NoError(t, err)
		assert.NotContains(t, string(data), "-secret")
		assert.NotContains(t, string(data), first.Token)
	}
}

func TestWatchdogLeavesAStoppedHostDown(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ensure()
	run, release := r.startHolding(r.client())

	require.NoError(t, localhost.Stop(r.ctx, r.home))
	_, err := localhost.Revive(r.ctx, r.options())
	require.ErrorIs(t, err, localhost.ErrStopped)
	assert.ErrorIs(t, localhost.Stop(r.ctx, r.home), localhost.ErrNotRunning)

	second := r.ensure()
	release()
	assert.Equal(t, second.PID, result[int](r, run))

	require.NoError(t, syscall.Kill(second.PID, syscall.SIGTERM))
	r.eventually("the host stops", func() bool { return !r.running() })
	_, err = localhost.Revive(r.ctx, r.options())
	assert.ErrorIs(t, err, localhost.ErrStopped)
}

func TestHostExitsOnlyWithNothingToDo(t *testing.T) {
	t.Parallel()
	const idle = 2 * time.Second
	r := newRig(t)
	r.ensure()
	c := r.client()
	staysUp := func(why string) {
		require.Never(t, func() bool { return !r.running() }, idle*7/4, 50*time.Millisecond, why)
	}

	run := r.start(c, keyOnSignal)
	r.eventually("the workflow is listed", func() bool {
		busy, err := hasWork(c, time.Now())
		return err == nil && busy
	})
	require.NoError(t, localhost.Stop(r.ctx, r.home))
	r.ensure("TEST_IDLE_TIMEOUT=" + idle.String())
	staysUp("a workflow is open")

	schedule, err := c.ScheduleClient().Create(r.ctx, client.ScheduleOptions{
		ID:     "yearly",
		Spec:   client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: 365 * 24 * time.Hour}}},
		Action: &client.ScheduleWorkflowAction{Workflow: rounds, Args: []any{1}, TaskQueue: taskQueue},
	})
	require.NoError(t, err)
	r.eventually("the Schedule is listed", func() bool {
		list, err := c.ScheduleClient().List(r.ctx, client.ScheduleListOptions{})
		return err == nil && list.HasNext()
	})
	require.NoError(t, c.TerminateWorkflow(r.ctx, run.GetID(), "", "done"))
	staysUp("a Schedule is active")

	require.NoError(t, schedule.Pause(r.ctx, client.SchedulePauseOptions{}))
	r.eventually("the host exits", func() bool { return !r.running() })
}

func TestScheduleStartsSearchableWorkflows(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ensure()
	c := r.client()
	var attributes []temporal.SearchAttributeUpdate
	query := "ExecutionStatus = 'Completed'"
	for _, name := range []string{"BelayHarness", "BelayTenant", "BelaySession", "BelayState"} {
		attributes = append(attributes, temporal.NewSearchAttributeKeyKeyword(name).ValueSet("a "+name))
		query += " AND " + name + " = 'a " + name + "'"
	}
	_, err := c.ScheduleClient().Create(r.ctx, client.ScheduleOptions{
		ID:   "often",
		Spec: client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: time.Second}}},
		Action: &client.ScheduleWorkflowAction{
			Workflow: rounds, Args: []any{1}, TaskQueue: taskQueue,
			TypedSearchAttributes: temporal.NewSearchAttributes(attributes...),
		},
	})
	require.NoError(t, err)
	r.eventually("a scheduled workflow is found", func() bool {
		found, err := c.CountWorkflow(r.ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: query})
		return err == nil && found.GetCount() > 0
	})
}

func TestFailedStartGivesItsCause(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := localhost.Ensure(r.ctx, r.options("TEST_WORKER_ERROR=the store is from the future"))
	require.ErrorContains(t, err, "start the worker: the store is from the future")
	assert.NotContains(t, err.Error(), "\n")
	assert.False(t, r.running())

	_, err = localhost.Revive(r.ctx, r.options())
	assert.NoError(t, err, "a failed start is not a stop")
}

func TestKillDuringFirstStartLeavesAUsableHome(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.command()
	require.NoError(t, first.Start())
	for !r.hasFile(draftPrefix) && !r.running() && r.ctx.Err() == nil {
		time.Sleep(100 * time.Microsecond)
	}
	require.NoError(t, first.Process.Kill())
	require.Error(t, first.Wait())

	r.ensure()
	assert.NoError(t, r.start(r.client(), rounds, 1).Get(r.ctx, nil))
	assert.False(t, r.hasFile(draftPrefix))
}

func TestStopKillsAHostThatIsStuck(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stuck := r.ensure()
	require.NoError(t, syscall.Kill(stuck.PID, syscall.SIGSTOP))
	require.NoError(t, localhost.Stop(r.ctx, r.home))
	assert.False(t, r.running())
}

func TestHostStopsWhenItsHomeIsDeleted(t *testing.T) {
	t.Parallel()
	home := filepath.Join(t.TempDir(), "home")
	h, err := Start(t.Context(), Options{Home: home, IdleTimeout: 4 * time.Second})
	require.NoError(t, err)
	defer h.Close()
	require.NoError(t, os.RemoveAll(home))
	require.Eventually(t, func() bool { return !h.claim.Gate.Use() }, patience, 10*time.Millisecond, "in use, it stops all the same")
	assert.NoError(t, h.Close())
}

func TestProgramsOwnHostIsStoppedButNeverReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h, err := Start(r.ctx, Options{Home: r.home})
	require.NoError(t, err)

	r.changeProviders()
	_, err = localhost.Ensure(r.ctx, r.options())
	var stale *localhost.StaleError
	require.ErrorAs(t, err, &stale)
	assert.False(t, stale.Busy)

	require.NoError(t, localhost.Stop(r.ctx, r.home))
	<-h.Done()
	require.NoError(t, h.Close())

	h, err = Start(r.ctx, Options{Home: r.home, Worker: startWorker})
	require.NoError(t, err)
	assert.NoError(t, r.start(r.client(), rounds, 1).Get(r.ctx, nil))
	assert.NoError(t, h.Close())
}
