package chaos

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/test/chaos/check"
	"github.com/belay/belay/test/chaos/outside"
	"github.com/belay/belay/test/chaos/settings"
)

const scheduleInterval = 10 * time.Second

// addSchedule adds a schedule that skips no time, and whose runs each have one effect.
func (t *trial) addSchedule() check.Schedule {
	const id = "tick"
	tick := graph.New(id, graph.Tool("act", "reconcilable", outside.Args{Effect: "${state.scheduled_time}", Job: id, Gate: outside.Free}))
	added, err := t.client.AddSchedule(t.ctx, belay.ScheduleDefinition{
		ID: id, Cron: "@every " + scheduleInterval.String(), Overlap: "allow", Run: belay.Request{Harness: settings.PricedHarness, Graph: &tick},
	})
	require.NoError(t, err)
	// Temporal starts a schedule in the background, and has done so once it can describe it.
	t.retry(t.ctx, "describe the schedule", func() error { _, err := added.Status(t.ctx); return err })
	return check.Schedule{ID: id, Every: scheduleInterval, From: time.Now()}
}

// endSchedule pauses a schedule, and returns it with the end of its period.
func (t *trial) endSchedule(s check.Schedule) check.Schedule {
	s.Until = time.Now()
	ctx, cancel := context.WithTimeout(t.ctx, stuckTimeout)
	defer cancel()
	// A pause drops the times that Temporal has yet to catch up with.
	if times := s.Times(); len(times) > 0 {
		t.retry(ctx, "find the schedule's last run", func() error { _, err := t.client.Run(ctx, s.RunID(times[len(times)-1])); return err })
	}
	t.retry(ctx, "pause the schedule", func() error {
		schedule, err := t.client.Schedule(ctx, s.ID)
		if err != nil {
			return err
		}
		return schedule.Pause(ctx)
	})
	return s
}
