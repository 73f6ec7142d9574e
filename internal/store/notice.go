package store

import (
	"context"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// Notice is a message to a person about a run, on its way to one destination.
type Notice struct {
	// ID is the notice's idempotency key.
	ID string `json:"-"`
	// Route identifies the destination.
	Route string    `json:"-"`
	Due   time.Time `json:"-"`

	// Place is the destination's place in the settings, by which it is found again if its options change.
	Place string `json:"place"`
	// Run is the run that the notice is about, which may be a child.
	Run runid.Key `json:"run"`
	// Event is "waiting", "paused" or "finished". Subject is the ID of the request, the reason of
	// the pause, or the run's status.
	Event   string `json:"event"`
	Subject string `json:"subject"`
	// Text says what has happened.
	Text      string    `json:"text"`
	Reminder  bool      `json:"reminder,omitempty"`
	CreatedAt time.Time `json:"created_at"`

	// Wait is the pause that followed the last failed try.
	Wait time.Duration `json:"wait,omitempty"`
	// Dispatched and Note are those of the last try, for a destination that can look it up.
	Dispatched time.Time `json:"dispatched,omitzero"`
	Note       string    `json:"note,omitempty"`
}

// Observer is called in the transaction that emits an event, with the event's data.
type Observer func(ctx context.Context, tx *RunTx, run runid.Key, kind harness.EventType, data any) error

// Observe sets the observer of the events that this process emits. A later call replaces it.
func (s *Store) Observe(observer Observer) { s.observer.Store(&observer) }

func noticeFields(n *Notice) []any { return []any{asJSON{n}, &n.ID, &n.Route, asMicros{&n.Due}} }

// PutNotice stores a notice. The transaction must hold the lock of its run's tree.
func (tx *RunTx) PutNotice(ctx context.Context, n Notice) error {
	return tx.exec(ctx, `INSERT INTO notices (id, root_key, route, due_at, body) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET route = excluded.route, due_at = excluded.due_at, body = excluded.body`, n.ID, n.Run.Root(), n.Route, asMicros{&n.Due}, asJSON{n})
}

// DeleteNotice removes a notice.
func (tx *RunTx) DeleteNotice(ctx context.Context, id string) error {
	return tx.exec(ctx, `DELETE FROM notices WHERE id = $1`, id)
}

// Notice returns a notice that has not been sent.
func (r Reader) Notice(ctx context.Context, id string) (Notice, error) {
	return one(ctx, r, noticeFields, `SELECT body, id, route, due_at FROM notices WHERE id = $1`, id)
}

// NextNotice returns the notice of a route that has been due for longest.
func (r Reader) NextNotice(ctx context.Context, route string, now time.Time) (Notice, error) {
	return one(ctx, r, noticeFields, `SELECT body, id, route, due_at FROM notices WHERE route = $1 AND due_at <= $2
		ORDER BY due_at, id LIMIT 1`, route, asMicros{&now})
}

// Notices returns all the notices that have yet to be sent.
func (r Reader) Notices(ctx context.Context) ([]Notice, error) {
	return all(ctx, r, noticeFields, `SELECT body, id, route, due_at FROM notices`)
}

// HasNoticeAfter reports whether any notice is due after a time.
func (r Reader) HasNoticeAfter(ctx context.Context, t time.Time) (bool, error) {
	return one(ctx, r, plainColumn[bool], `SELECT EXISTS (SELECT 1 FROM notices WHERE due_at > $1)`, asMicros{&t})
}
