package belayhttp

import (
	"context"
	"errors"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/watch"
)

type watchesBody struct {
	Watches []watch.Status `json:"watches"`
}

func watches(c *call) error {
	statuses, err := c.runs.Watches(c.ctx)
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, watchesBody{statuses})
}

// onWatch returns a route that does something to the watch that the path names, unless act is nil,
// and responds with the watch's status.
func onWatch(act func(*call, *belay.Watch) error) func(*call) error {
	return bounded(func(c *call) error {
		w, err := c.runs.Watch(c.ctx, c.r.PathValue("watch"))
		if err == nil && act != nil {
			err = act(c, w)
		}
		if err != nil {
			return err
		}
		status, err := w.Status(c.ctx)
		if err != nil {
			return err
		}
		return c.respond(http.StatusOK, status)
	})
}

func withoutBody(act func(*belay.Watch, context.Context) error) func(*call, *belay.Watch) error {
	return func(c *call, w *belay.Watch) error { return act(w, c.ctx) }
}

// poll succeeds even if the source or the destination fails, because the status then says how.
func poll(c *call, w *belay.Watch) error {
	_, err := w.Poll(c.ctx)
	if err == nil || errors.Is(err, belay.ErrInvalid) {
		return err
	}
	if status, _ := w.Status(c.ctx); len(status.Problems) > 0 {
		return nil
	}
	return err
}

type resolveSendBody struct {
	As harness.Resolution `json:"as"`
}

func resolveSend(c *call, w *belay.Watch) error {
	var body resolveSendBody
	if err := c.decode(&body); err != nil {
		return err
	}
	if err := body.As.Validate(); err != nil {
		return badRequest("%v", err)
	}
	return w.Resolve(c.ctx, body.As)
}
