package console

import (
	"net/http"

	"github.com/belay/belay"
)

type scheduleView struct {
	links
	belay.ScheduleStatus
}

func schedulesPage(c *call) error {
	statuses, err := c.runs.Schedules(c.ctx)
	if err != nil {
		return err
	}
	views := make([]scheduleView, len(statuses))
	for i, status := range statuses {
		views[i] = scheduleView{c.links(), status}
	}
	return c.render(http.StatusOK, "schedules", "Schedules", views)
}

func schedulePage(c *call, s *belay.Schedule) error {
	status, err := s.Status(c.ctx)
	if err != nil {
		return err
	}
	return c.render(http.StatusOK, "schedule", "Schedule "+status.ID, scheduleView{c.links(), status})
}

func controlSchedule(c *call, s *belay.Schedule) (err error) {
	var message string
	switch c.text("choice") {
	case "trigger":
		return c.openRun(s.Trigger(c.ctx))
	case "pause":
		err, message = s.Pause(c.ctx), "Paused."
	case "resume":
		err, message = s.Resume(c.ctx), "Resumed."
	default:
		err = errNoAction
	}
	if err != nil {
		return err
	}
	return c.done(message, c.links().ScheduleURL(s.ID()))
}
