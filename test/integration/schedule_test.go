package integration

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func addSchedule(t *testing.T, r *temporaltest.Rig, d belay.ScheduleDefinition) *belay.Schedule {
	d.ID, d.Run.Harness = "job", "test"
	if d.Run.Graph == nil {
		d.Run.Input = "Do the task."
	}
	s, err := r.AddSchedule(r.Ctx, d)
	require.NoError(t, err)
	t.Cleanup(func() { _ = temporalSchedule(r).Delete(r.Ctx) })
	return s
}

func temporalSchedule(r *temporaltest.Rig) client.ScheduleHandle {
	return r.Temporal.ScheduleClient().GetHandle(r.Ctx, "schedule:"+r.Tenant+"/job")
}

func awaitStatus(t *testing.T, r *temporaltest.Rig, s *belay.Schedule, holds func(belay.ScheduleStatus) bool) (status belay.ScheduleStatus) {
	for {
		status, err := s.Status(r.Ctx)
		require.NoError(t, err)
		if holds(status) {
			return status
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func TestASchedulesTimeGivesOneRunThoughTheWorkerDiesAtEachStep(t *testing.T) {
	t.Parallel()
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("append", `{"word":"x"}`), fakellm.Say("Done.")))
	r := temporaltest.New(t, belay.WorkerOptions{})
	process := startDyingProcess(t, r, llm)
	s := addSchedule(t, r, belay.ScheduleDefinition{
		Cron: "0 3 1 7 *", TimeZone: "Europe/Berlin", Run: belay.Request{Model: "openai/fake", Approve: approvals.AllowAll},
	})

	// Temporal is asked for the same past time twice, the second time when the first has ended.
	at := time.Date(2025, 7, 1, 1, 0, 0, 0, time.UTC)
	for range 2 {
		backfill := client.ScheduleBackfill{Start: at.Add(-time.Hour), End: at.Add(time.Hour), Overlap: enums.SCHEDULE_OVERLAP_POLICY_BUFFER_ALL}
		require.NoError(t, temporalSchedule(r).Backfill(r.Ctx, client.ScheduleBackfillOptions{Backfill: []client.ScheduleBackfill{backfill}}))
		onlyRun(t, r)
		require.NoError(t, r.Temporal.GetWorkflow(r.Ctx, temporalSchedule(r).GetID()+"-"+at.Format(time.RFC3339), "").Get(r.Ctx, nil))
	}
	eventually(t, "Temporal has started both", func() bool {
		described, err := temporalSchedule(r).Describe(r.Ctx)
		return err == nil && described.Info.NumActions == 2 && len(described.Info.RunningWorkflows) == 0
	})

	require.Equal(t, "job-20250701-010000", onlyRun(t, r).ID())
	require.Equal(t, []string{"x"}, process.ledger())
	require.ElementsMatch(t, append([]string{"belay.CreateScheduledRun"}, stepsOfARun...), process.deaths())
	require.Contains(t, fmt.Sprint(llm.Requests()[0].Messages), "2025-07-01T03:00:00+02:00 (Tuesday, Europe/Berlin)")
	last := awaitStatus(t, r, s, func(belay.ScheduleStatus) bool { return true }).LastRuns[0]
	require.Equal(t, "completed Done.", fmt.Sprint(last.Status, " ", last.Answer))
}

func asking(t *testing.T) *temporaltest.Rig {
	return scriptedRig(t, []harness.Ability{agent.RequestInput{}}, belaytest.Call("request_input", `{"question": "Well?"}`), belaytest.Say("Done."))
}

func TestAScheduleSkipsItsTimesWhileARunIsGoing(t *testing.T) {
	t.Parallel()
	r := asking(t)
	s := addSchedule(t, r, belay.ScheduleDefinition{Cron: "@every 1s"})
	awaitStatus(t, r, s, func(status belay.ScheduleStatus) bool { return status.SkippedForOverlap >= 2 })
	first := onlyRun(t, r)
	_, err := s.Trigger(r.Ctx)
	require.ErrorIs(t, err, belay.ErrInvalid)

	r.Await(first, harness.InputRequested, 1)
	require.NoError(t, first.Reply(r.Ctx, "", "Yes."))
	status := awaitStatus(t, r, s, func(status belay.ScheduleStatus) bool { return len(status.LastRuns) == 2 })
	require.Equal(t, harness.Completed, status.LastRuns[1].Status)
}

func TestAScheduleCanCancelItsLastRun(t *testing.T) {
	t.Parallel()
	r := asking(t)
	s := addSchedule(t, r, belay.ScheduleDefinition{Cron: "@yearly", Overlap: "Cancel"})
	first, err := s.Trigger(r.Ctx)
	require.NoError(t, err)
	second, err := s.Trigger(r.Ctx)
	require.NoError(t, err)
	require.NotEqual(t, first.ID(), second.ID())
	require.Equal(t, harness.Cancelled, r.Result(first).Status)
}

func TestEachScheduledRunHasItsOwnBudgetAndAGraphIsToldItsTime(t *testing.T) {
	t.Parallel()
	r := scriptedRig(t, nil, belaytest.Say("Done."))
	g, err := graph.Parse("g", []byte("nodes: [{id: a, agent: {prompt: Go.}}]\nanswer: ${state.scheduled_time}"))
	require.NoError(t, err)
	s := addSchedule(t, r, belay.ScheduleDefinition{
		Cron: "@yearly", TimeZone: "Asia/Kathmandu", Run: belay.Request{Graph: &g, Budgets: budgets.Limits{ModelCalls: new(1)}},
	})
	for range 2 {
		run, err := s.Trigger(r.Ctx)
		require.NoError(t, err)
		result := r.Result(run)
		require.Equal(t, harness.Completed, result.Status, result.Error)
		require.Regexp(t, `^2\d+-.*\+05:45$`, result.Text)
		require.Equal(t, 1, *result.Budget.ModelCalls.Limit)
	}
}

func TestAScheduleIsReplacedWholeOrNotAtAllAndBelongsToItsUser(t *testing.T) {
	t.Parallel()
	r := scriptedRig(t, nil)
	ada, bob := r.As(r.Tenant, "ada"), r.As(r.Tenant, "bob")
	d := belay.ScheduleDefinition{ID: "job", Cron: "0 3 * * 1", Missed: "skip", Run: belay.Request{Input: "First."}}
	s, err := ada.AddSchedule(r.Ctx, d)
	require.NoError(t, err)
	described, err := temporalSchedule(r).Describe(r.Ctx)
	require.NoError(t, err)
	require.Equal(t, time.Minute, described.Schedule.Policy.CatchupWindow)
	encoded, err := json.Marshal(described.Schedule.Action)
	require.NoError(t, err)
	require.NotContains(t, string(encoded), "First.")

	_, err = bob.AddSchedule(r.Ctx, d)
	require.ErrorContains(t, err, "is taken")
	_, err = bob.Schedule(r.Ctx, "job")
	require.ErrorIs(t, err, belay.ErrNotFound)

	d.Run.Input, d.Cron = "Second.", "61 3 * * *"
	_, err = ada.AddSchedule(r.Ctx, d)
	require.ErrorIs(t, err, belay.ErrInvalid)
	status := awaitStatus(t, r, s, func(belay.ScheduleStatus) bool { return true })
	require.Equal(t, "First.", status.Title)
	require.Equal(t, "Mon 03:00", status.NextTimes[4].Format("Mon 15:04"))

	require.NoError(t, s.Pause(r.Ctx))
	awaitStatus(t, r, s, func(status belay.ScheduleStatus) bool { return status.State == "paused" })
	d.Cron = "@daily"
	_, err = r.AddSchedule(r.Ctx, d)
	require.NoError(t, err)
	status = awaitStatus(t, r, s, func(belay.ScheduleStatus) bool { return true })
	require.Equal(t, "Second. paused ada", status.Title+" "+status.State+" "+status.User)

	require.NoError(t, temporalSchedule(r).Delete(r.Ctx))
	awaitStatus(t, r, s, func(status belay.ScheduleStatus) bool { return status.State == "missing" })
	require.NoError(t, s.Delete(r.Ctx))
	_, err = s.Status(r.Ctx)
	require.ErrorIs(t, err, belay.ErrNotFound)
}

func TestAWaitOutlastsItsWorkerAndSteeringEndsIt(t *testing.T) {
	t.Parallel()
	r := scriptedRig(t, []harness.Ability{agent.Wait{}},
		belaytest.Call("wait", `{"seconds": 2}`), belaytest.Call("wait", `{"seconds": 86400}`), belaytest.Call("wait", `{"seconds": 86401}`))
	run := r.Begin(belay.Request{Harness: "test"})
	sleeps := func(nth int) {
		r.Await(run, harness.ToolStarted, nth)
		eventually(t, "the run holds no worker", func() bool {
			described, err := r.Temporal.DescribeWorkflowExecution(r.Ctx, workflowID(r, run), "")
			return err == nil && len(described.GetPendingActivities()) == 0 && described.GetPendingWorkflowTask() == nil
		})
	}
	r.Await(run, harness.ToolStarted, 1)
	r.Worker.Stop()
	r.StartWorker()
	sleeps(2)
	require.NoError(t, run.Steer(r.Ctx, "Look now."))
	sleeps(3)
	require.NoError(t, run.Cancel(r.Ctx))

	results := temporaltest.All[harness.ToolResult](t, r.Events(run), harness.ToolFinished)
	require.Contains(t, results[0].Preview, "The wait is over.")
	require.Contains(t, results[1].Preview, "ended early")
	require.Equal(t, harness.FailNotStarted, results[2].Error.Kind, "a cancelled wait is no unknown effect")
}
