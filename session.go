package belay

import (
	"context"
	"iter"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/store"
)

// Session holds the facts about a conversation that [Client.Sessions] returns.
type Session struct {
	ID string `json:"id"`
	// Title is the start of the first message, on one line.
	Title string `json:"title"`
	// Runs counts the session's runs, without their children.
	Runs    int     `json:"runs"`
	LastRun Summary `json:"last_run"`
}

// Sessions returns the sessions of the client's user, or of its whole tenant. The options
// apply to the last run of each session, and the session with the newest run comes first.
// It reads only the store.
func (c *Client) Sessions(ctx context.Context, options ListOptions) iter.Seq2[Session, error] {
	return func(yield func(Session, error) bool) {
		for listed, err := range paged(ctx, c, options, c.store.Sessions, func(listed store.Session) store.Run { return listed.Last.Run }) {
			var last Summary
			if err == nil {
				last, err = c.summarize(ctx, listed.Last.Run, listed.Last.Waiting)
			}
			if !yield(Session{ID: last.Session, Title: listed.Title, Runs: listed.Runs, LastRun: last}, err) || err != nil {
				return
			}
		}
	}
}

// Compact starts a run that replaces the conversation of req.Session with a summary, so that
// the session's later runs send less to the model. The request has the settings of such a run,
// but no input. Belay also compacts a conversation by itself, when it outgrows the model's window.
func (c *Client) Compact(ctx context.Context, req Request) (*Run, error) {
	if req.Session == "" || req.Input != "" || len(req.Attachments) > 0 || req.Graph != nil {
		return nil, invalid("a compaction needs a session, and takes no input, attachment or graph")
	}
	return c.start(ctx, req, store.NewRun{}, func(spec *store.Spec) {
		spec.Driver = harness.Driver{Name: drivername.Compact}
	})
}
