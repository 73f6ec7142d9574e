package mailtest

import (
	"context"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/webhook"
)

// Quiet is a source that never has an event. A worker must list it among its adapters.
type Quiet struct{}

func (Quiet) Type() string    { return "quiet" }
func (Quiet) String() string  { return "quiet" }
func (Quiet) Validate() error { return nil }

func (Quiet) Start(context.Context, watch.Env) (watch.Position, error) {
	return watch.Position{Stream: "quiet", Cursor: "0"}, nil
}

func (Quiet) Read(_ context.Context, _ watch.Env, cursor string) (watch.Page, error) {
	return watch.Page{Cursor: cursor}, nil
}

// QuietWatch returns a watch of [Quiet], for tests that need a watch and none of its digests.
func (h *Hook) QuietWatch(id string) watch.Definition {
	return watch.Definition{ID: id, Source: Quiet{}, Notify: webhook.Destination{URL: h.URL}}
}
