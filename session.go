package belay

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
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

// SessionMessage is a message of a session's conversation.
type SessionMessage struct {
	model.Message
	// Archived says that requests to the model now have a summary in place of this message.
	Archived bool `json:"archived,omitempty"`
}

// Messages returns the conversation of one of the user's sessions, from its first message. It
// includes the originals of the messages that have been summarised. An image, and the whole of an
// output that was too long for the model, is an artifact, which [Run.Artifact] of any run of the
// session returns. It reads only the store.
//
// In this method and the next two, a client for a whole tenant acts for the user "default".
func (c *Client) Messages(ctx context.Context, session string) iter.Seq2[SessionMessage, error] {
	const page = 100
	return func(yield func(SessionMessage, error) bool) {
		last, err := c.lastRunOf(ctx, session)
		for from := 0; err == nil && from < last.Length; {
			to, archived := min(from+page, last.Length), from < last.Cut
			if archived {
				to = min(to, last.Cut)
			}
			var entries []store.Entry
			entries, err = c.store.Entries(ctx, last, from, to)
			for _, entry := range entries {
				entry.Continuation = nil // It is the provider's own state, and means nothing to anybody else.
				if !yield(SessionMessage{Message: entry.Message, Archived: archived}, nil) {
					return
				}
			}
			from = to
		}
		if err != nil {
			yield(SessionMessage{}, err)
		}
	}
}

func (c *Client) lastRunOf(ctx context.Context, session string) (store.Run, error) {
	id, err := c.identity(session)
	if err != nil {
		return store.Run{}, err
	}
	last, err := c.store.LastRun(ctx, id)
	return last, sessionError(session, err)
}

func sessionError(session string, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return notFound("there is no session %q", session)
	}
	return err
}

// CloseSession has every worker release what it holds for one of the user's sessions, such as
// connections to MCP servers, within a few seconds. It also ends what was approved for the session.
// The conversation is kept, and a later run can go on with it. If a run holds the session, the error
// matches [ErrSessionConflict].
func (c *Client) CloseSession(ctx context.Context, session string) error {
	id, err := c.identity(session)
	if err != nil {
		return err
	}
	return sessionError(session, c.store.CloseSession(ctx, id))
}

// DeleteSession closes one of the user's sessions, and removes its runs as [Client.Prune] does, with
// its artifacts, plan and virtual files. What the runs have used stays in [Client.Usage]. If a
// fork in another session goes on from it, nothing is removed, and the error matches [ErrInvalid].
func (c *Client) DeleteSession(ctx context.Context, session string) (Pruned, error) {
	id, err := c.identity(session)
	if err != nil {
		return Pruned{}, err
	}
	if fork, err := store.OrZero(c.store.ForkOutside(ctx, id)); err != nil {
		return Pruned{}, err
	} else if fork != "" {
		return Pruned{}, invalid("run %s goes on from session %s: delete that run's session first", fork.RunID(), session)
	}
	unmerged, err := c.store.RunsToReview(ctx, harness.Identity{Tenant: id.Tenant, User: id.User})
	if err != nil {
		return Pruned{}, err
	} else if i := slices.IndexFunc(unmerged, func(run store.ScheduledRun) bool { return run.Identity.Session == id.Session }); i >= 0 {
		return Pruned{}, invalid("the changes of run %s wait in the inbox: merge or discard them first", unmerged[i].Key.RunID())
	}
	// An earlier try may have removed the session and left some of its data.
	closeErr := c.store.CloseSession(ctx, id)
	if closeErr != nil && !errors.Is(closeErr, store.ErrNotFound) {
		return Pruned{}, closeErr
	}
	pruned, err := c.store.DeleteSession(ctx, id)
	if err == nil && pruned == (store.Pruned{}) {
		err = sessionError(session, closeErr)
	}
	if err == nil && c.home != "" {
		err = activities.SweepCheckpoints(ctx, c.store, c.home)
	}
	return Pruned(pruned), err
}
