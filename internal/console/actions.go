package console

import (
	"net/http"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/offer"
)

var errNoAction = &failure{http.StatusBadRequest, "The form names no action."}

// sendMessage steers a run, queues a follow-up, or continues a run that has ended.
func sendMessage(c *call, run *belay.Run) (err error) {
	message, id := "Sent. The model reads it before its next reply.", belay.WithID(c.text("id"))
	switch c.text("choice") {
	case "steer":
		err = run.Steer(c.ctx, c.text("text"), id)
	case "follow-up":
		err, message = run.FollowUp(c.ctx, c.text("text"), id), "Sent. The agent takes it up after its answer."
	case "continue":
		request, err := c.requestAfter(run)
		if err != nil {
			return err
		}
		return c.openRun(run.Continue(c.ctx, request))
	default:
		err = errNoAction
	}
	if err != nil {
		return err
	}
	return c.done(message, c.links().RunURL(run.ID()))
}

func (c *call) requestAfter(run *belay.Run) (belay.Request, error) {
	offered, err := c.Offer()
	if err != nil {
		return belay.Request{}, err
	}
	return offered.RequestAfter(c.ctx, run, offer.Next{ID: c.text("id"), Input: c.text("text")})
}

func fork(c *call, run *belay.Run) error {
	at, err := strconv.ParseInt(c.text("at"), 10, 64)
	if err != nil {
		return &failure{http.StatusBadRequest, "The form names no event to fork at."}
	}
	request, err := c.requestAfter(run)
	if err != nil {
		return err
	}
	return c.openRun(run.Fork(c.ctx, at, request))
}

// control does the actions on a run that take no text.
func control(c *call, run *belay.Run) (err error) {
	var (
		message  string
		reverted belay.Reverted
	)
	switch c.text("choice") {
	case "cancel":
		err, message = run.Cancel(c.ctx), "The run has been asked to stop."
	case "resume":
		err, message = run.Resume(c.ctx), "The run tries again now."
	case "undo":
		reverted, err = run.Undo(c.ctx, belay.UndoOptions{})
		message = "Reverted " + english.Plural(len(reverted.Paths), "file", "") + "."
	case "redo":
		reverted, err = run.Redo(c.ctx, false)
		message = "Restored " + english.Plural(len(reverted.Paths), "file", "") + "."
	case "merge":
		var merged belay.Merged
		merged, err = run.Merge(c.ctx)
		message = "Merged into " + merged.Into + "."
	case "discard":
		_, err = run.Discard(c.ctx)
		message = "Removed the run's branch."
	default:
		err = errNoAction
	}
	if err != nil {
		return err
	}
	return c.done(message, c.links().RunURL(run.ID()))
}
