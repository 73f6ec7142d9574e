package console

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"strconv"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/runview"
)

const (
	// updateInterval is the least time between two updates of a page.
	updateInterval = 100 * time.Millisecond
	// streamLifetime is how long a stream lasts. The browser then opens another, for which it must
	// still be signed in.
	streamLifetime = 2 * time.Minute
	// keepAlive is well below the idle timeouts of proxies.
	keepAlive = 15 * time.Second
)

// liveUpdate is one server-sent event of a run's page.
type liveUpdate struct {
	// Closed is to be added to the conversation. Regions replaces the page's live parts.
	Closed  template.HTML `json:"closed"`
	Regions template.HTML `json:"regions"`
	// Ended says that no update follows.
	Ended bool `json:"ended"`
}

// streamRun sends the updates of a run's page, which already shows the events up to "after". It folds
// the run from its start all the same, because entries from before may still be open.
func streamRun(c *call) error {
	after, err := strconv.ParseInt(cmp.Or(c.r.Header.Get("Last-Event-ID"), c.r.FormValue("after"), "0"), 10, 64)
	if err != nil {
		return &failure{http.StatusBadRequest, "The address names no event."}
	}
	run, err := c.runs.Run(c.ctx, c.r.PathValue("run"))
	if err != nil {
		return err
	}
	info, err := run.Info(c.ctx)
	if err != nil {
		return err
	}
	release, err := c.quotas.Stream(c.who)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithTimeout(c.ctx, streamLifetime)
	defer cancel()

	s := stream{call: c, run: run, head: c.head(info, ""), view: runview.New(run.ID()), shown: after}
	events := make(chan string)
	go func() {
		defer close(events)
		s.produce(ctx, events)
	}()
	response := httpserver.NewEventStream(c.w)
	for text, open := "retry: 1000\n\n", true; open && response.Send(text) == nil; {
		select {
		case text, open = <-events:
		case <-time.After(keepAlive):
			text = httpserver.KeepAlive
		}
	}
	return nil // After any error, the browser connects again.
}

// stream is the state of one page's updates.
type stream struct {
	*call
	run  *belay.Run
	head runHead
	view *runview.View
	// shown is the last event whose entries the page has.
	shown int64
}

func (s *stream) produce(ctx context.Context, events chan<- string) {
	for batch, err := range runview.Watch(ctx, s.run, 0) {
		var event string
		if err == nil {
			event, err = s.apply(ctx, batch)
		}
		if err != nil {
			return
		}
		if event == "" {
			continue
		}
		select {
		case events <- event:
			time.Sleep(updateInterval)
		case <-ctx.Done():
			return
		}
	}
}

// apply returns the server-sent event for a batch, or "" if the page has more than the view so far.
func (s *stream) apply(ctx context.Context, batch runview.Batch) (event string, err error) {
	var closed []*runview.Entry
	for _, event := range batch.Events {
		changes, err := s.view.Apply(event)
		if err != nil {
			return "", err
		}
		for _, change := range changes {
			if event.Seq > s.shown && change.Step == runview.Closes && !change.Entry.Discarded {
				closed = append(closed, change.Entry)
			}
		}
		s.shown = max(s.shown, event.Seq)
	}
	if batch.More && len(closed) == 0 {
		return "", nil
	}
	if s.head.Info, err = s.run.Info(ctx); err != nil {
		return "", err
	}
	update := liveUpdate{Ended: s.view.Result != nil}
	if update.Closed, err = fragment("entries", s.entries(s.run.ID(), closed)); err != nil {
		return "", err
	}
	if update.Regions, err = fragment("regions", s.conversation(s.head, s.view, batch.Pending)); err != nil {
		return "", err
	}
	data, err := json.Marshal(update) // The encoding never contains a line break.
	return fmt.Sprintf("id: %d\ndata: %s\n\n", s.shown, data), err
}
