package console

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/watch"
)

// holdReasons completes "The next digest waits".
var holdReasons = map[watch.Hold]string{
	watch.HoldCooldown:   "for the cooldown after the last one",
	watch.HoldQuietHours: "for the quiet hours to end",
	watch.HoldDailyCap:   "for tomorrow, because today's cap is reached",
	watch.HoldRetry:      "to be tried again",
	watch.HoldTriage:     "for the agent that is writing it",
	watch.HoldUnknown:    "for you to say whether the last one arrived",
	watch.HoldPaused:     "for you to resume the watch",
}

type watchView struct {
	links
	watch.Status
}

// WhyItWaits explains the watch's hold.
func (w watchView) WhyItWaits() string { return holdReasons[w.Hold] }

func watchesPage(c *call) error {
	statuses, err := c.runs.Watches(c.ctx)
	if err != nil {
		return err
	}
	views := make([]watchView, len(statuses))
	for i, status := range statuses {
		views[i] = watchView{c.links(), status}
	}
	return c.render(http.StatusOK, "watches", "Watches", views)
}

func watchPage(c *call, w *belay.Watch) error {
	status, err := w.Status(c.ctx)
	if err != nil {
		return err
	}
	slices.Reverse(status.Log)
	return c.render(http.StatusOK, "watch", "Watch "+status.ID, watchView{c.links(), status})
}

func controlWatch(c *call, w *belay.Watch) (err error) {
	message := "Resolved."
	switch choice := c.text("choice"); {
	case choice == "pause":
		err, message = w.Pause(c.ctx), "Paused."
	case choice == "resume":
		err, message = w.Resume(c.ctx), "Resumed."
	case choice == "poll":
		message, err = c.poll(w)
	case harness.Resolution(choice).Validate() == nil:
		err = w.Resolve(c.ctx, harness.Resolution(choice))
	default:
		err = errNoAction
	}
	if err != nil {
		return err
	}
	return c.done(message, c.links().WatchURL(w.ID()))
}

func (c *call) poll(w *belay.Watch) (message string, _ error) {
	report, err := w.Poll(c.ctx)
	if err != nil && !errors.Is(err, belay.ErrInvalid) {
		if status, _ := w.Status(c.ctx); len(status.Problems) > 0 {
			return "", &failure{http.StatusBadGateway, "The poll had a problem, which the top of the page shows."}
		}
	}
	return fmt.Sprintf("Polled: %s, and %s sent.", english.Plural(report.Events, "new event", ""), english.Plural(report.Digests, "digest", "")), err
}
