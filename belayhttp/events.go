package belayhttp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/httpserver"
)

// frame is a server-sent event, or the error that ends a stream.
type frame struct {
	id   int64
	name string
	data any
	err  error
}

type gap struct {
	Earliest int64 `json:"earliest"`
}

// follow streams a run's events until the run ends, the caller disconnects, the
// caller's token is revoked or the server shuts down.
func follow(c *call, run *belay.Run) error {
	// A client that reconnects sends its original URL again, so the header must
	// override the query.
	after, err := strconv.ParseInt(cmp.Or(c.r.Header.Get("Last-Event-ID"), c.r.URL.Query().Get("after"), "0"), 10, 64)
	if err != nil || after < 0 {
		return badRequest("Last-Event-ID and after must be an event's seq, or 0")
	}
	info, err := run.Info(c.ctx)
	if err != nil {
		return err
	}
	if after > info.LastSeq {
		return badRequest("run %s has no event %d: its last is %d", run.ID(), after, info.LastSeq)
	}
	release, err := c.quotas.Stream(c.caller)
	if err != nil {
		return err
	}
	defer release()

	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(c.shutdown(), cancel)()
	frames := make(chan frame)
	go read(ctx, run, after, frames)

	var first *frame
	if info.Status.Finished() {
		// A client reconnects whenever a stream ends, unless the status is 204. So a
		// finished run with no more events must answer with 204.
		next, more := <-frames
		if err := cmp.Or(next.err, ctx.Err()); err != nil {
			return err
		}
		if !more {
			c.w.WriteHeader(http.StatusNoContent)
			return nil
		}
		first = &next
	}
	c.stream(first, frames)
	return nil
}

// read sends a run's events as frames. If some events are no longer stored, it sends
// an event_gap frame and continues after the gap.
func read(ctx context.Context, run *belay.Run, after int64, frames chan<- frame) {
	defer close(frames)
	for again := true; again; {
		again = false
		for event, err := range run.Events(ctx, after) {
			next := frame{id: event.Seq, name: string(event.Type), data: event, err: err}
			if missing, ok := errors.AsType[*belay.GapError](err); ok {
				after, again = missing.Earliest, true
				next = frame{id: after, name: "event_gap", data: gap{after}}
			}
			select {
			case frames <- next:
			case <-ctx.Done():
				return
			}
		}
	}
}

// stream writes frames to the response. On any error it simply returns. The client
// then reconnects, and receives either the remaining events or an error status.
func (c *call) stream(first *frame, frames <-chan frame) {
	response := httpserver.NewEventStream(c.w)
	write := func(f *frame) error {
		text, err := f.encode()
		if err != nil {
			return err
		}
		return response.Send(text)
	}
	ticker := time.NewTicker(c.keepAlive)
	defer ticker.Stop()
	for next := first; write(next) == nil && c.r.Method != http.MethodHead; {
		select {
		case f, more := <-frames:
			if !more || f.err != nil {
				return
			}
			next = &f
		case <-ticker.C:
			if who, err := c.authenticate(c.r); err != nil || who != c.caller {
				return
			}
			next = nil
		}
	}
}

// encode returns the frame's text. For a nil frame, it returns a comment that keeps the
// connection open.
func (f *frame) encode() (string, error) {
	if f == nil {
		return httpserver.KeepAlive, nil
	}
	data, err := json.Marshal(f.data) // The encoding never contains a line break.
	return fmt.Sprintf("id: %d\nevent: %s\ndata: %s\n\n", f.id, f.name, data), err
}

// shutdown returns a context that ends when the request's server shuts down.
// [http.Server.Shutdown] would otherwise wait for every followed run to end.
func (c *call) shutdown() context.Context {
	server, ok := c.ctx.Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return context.Background()
	}
	once, _ := c.shutdowns.LoadOrStore(server, sync.OnceValue(func() context.Context {
		ctx, cancel := context.WithCancel(context.Background())
		server.RegisterOnShutdown(cancel)
		return ctx
	}))
	return once.(func() context.Context)()
}
