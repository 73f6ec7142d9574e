package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// Watch is a watch's row. Package watcher holds its rules.
type Watch struct {
	Key   wire.WatchKey
	Owner harness.Identity
	State watch.State
	// Stream is what the cursor is a place in.
	Stream string
	Spec   WatchSpec
	WatchProgress
}

// WatchSpec is a [watch.Definition] as it is stored, with its defaults filled in.
type WatchSpec struct {
	Version   int           `json:"version"`
	Source    AdapterSpec   `json:"source"`
	Filter    string        `json:"filter,omitempty"`
	Triage    *watch.Triage `json:"triage,omitempty"`
	Notify    AdapterSpec   `json:"notify"`
	Rules     watch.Rules   `json:"rules"`
	Root      string        `json:"root"`
	TaskQueue string        `json:"task_queue"`
	// Manifest is the triage harness, if that was a file, and ManifestRoot the
	// folder of its relative paths.
	Manifest     []byte `json:"manifest,omitempty"`
	ManifestRoot string `json:"manifest_root,omitempty"`
}

// AdapterSpec is a [watch.Adapter] as it is stored.
type AdapterSpec struct {
	Type    string          `json:"type"`
	Label   string          `json:"label"`
	Options json.RawMessage `json:"options,omitempty"`
}

// WatchProgress is what changes as a watch works.
type WatchProgress struct {
	AddedAt time.Time `json:"added_at"`
	// AwakeAt is when the watch was last activated or resumed.
	AwakeAt time.Time `json:"awake_at"`

	Cursor string `json:"cursor"`
	// Revision rises whenever the cursor is written or the spec changes. A page
	// is stored only if it was read at the current one.
	Revision int64     `json:"revision"`
	PolledAt time.Time `json:"polled_at,omitzero"`
	Backlog  bool      `json:"backlog,omitempty"`
	PollWait Backoff   `json:"poll_wait,omitzero"`

	RenewAt         time.Time `json:"renew_at,omitzero"`
	SubscribedUntil time.Time `json:"subscribed_until,omitzero"`

	// The pending events are those numbered above Done, up to Queued.
	Done   int64 `json:"done"`
	Queued int64 `json:"queued"`

	Digest   *OpenDigest     `json:"digest,omitempty"`
	Sends    watch.Sends     `json:"sends,omitzero"`
	Problems []watch.Problem `json:"problems,omitempty"`
	Logged   int64           `json:"logged"`
}

// Pending counts the events that are not yet delivered.
func (p WatchProgress) Pending() int { return int(p.Queued - p.Done) }

// Backoff is a wait after failures in a row.
type Backoff struct {
	Failures int       `json:"failures"`
	Until    time.Time `json:"until"`
}

// OpenDigest is a digest that is made and not yet delivered: the first Events
// of the pending events.
type OpenDigest struct {
	ID     string `json:"id"`
	Events int    `json:"events"`
	// Triage is true until the digest's run has answered or been given up.
	Triage bool      `json:"triage,omitempty"`
	Answer string    `json:"answer,omitempty"`
	MadeAt time.Time `json:"made_at"`

	// Attempts counts the times it was dispatched, the last of them at
	// Dispatched, to the destination whose hash is Via.
	Attempts   int       `json:"attempts,omitempty"`
	Dispatched time.Time `json:"dispatched,omitzero"`
	Via        string    `json:"via,omitempty"`
	Note       string    `json:"note,omitempty"`
	// Slot is the day of which it holds a slot.
	Slot string  `json:"slot,omitempty"`
	Wait Backoff `json:"wait,omitzero"`
}

const selectWatches = `SELECT key, tenant, user_id, state, stream, spec, progress FROM watches `

func watchFields(w *Watch) []any {
	return []any{&w.Key, &w.Owner.Tenant, &w.Owner.User, &w.State, &w.Stream, asJSON{&w.Spec}, asJSON{&w.WatchProgress}}
}

// Watch returns a watch, even a deleted one.
func (r Reader) Watch(ctx context.Context, key wire.WatchKey) (Watch, error) {
	return one(ctx, r, watchFields, selectWatches+`WHERE key = $1`, key)
}

// Watches returns the watches of a user, or with no user of the tenant, that are
// not deleted, in no order.
func (r Reader) Watches(ctx context.Context, owner harness.Identity) ([]Watch, error) {
	return all(ctx, r, watchFields, selectWatches+`WHERE tenant = $1 AND $2 IN ('', user_id) AND state <> $3`, owner.Tenant, owner.User, watch.Deleted)
}

// WatchesOf returns every tenant's watches of a stream that are not deleted.
func (r Reader) WatchesOf(ctx context.Context, stream string) ([]Watch, error) {
	return all(ctx, r, watchFields, selectWatches+`WHERE stream = $1 AND state <> $2`, stream, watch.Deleted)
}

// WatchTx is a transaction that holds a watch's lock. Changes to W are stored
// when it commits.
type WatchTx struct {
	*Tx
	W Watch
}

// UpdateWatch runs f under a watch's lock, and commits if it returns nil. A
// watch that never existed is given to f as a deleted one with no owner.
func (s *Store) UpdateWatch(ctx context.Context, key wire.WatchKey, f func(*WatchTx) error) error {
	return s.Update(ctx, func(tx *Tx) error {
		w, err := one(ctx, tx.Reader, watchFields, `INSERT INTO watches VALUES ($1, '', '', $2, '', $3, $3)
			ON CONFLICT (key) DO UPDATE SET state = watches.state
			RETURNING key, tenant, user_id, state, stream, spec, progress`, key, watch.Deleted, []byte("{}"))
		if err != nil {
			return err
		}
		locked := &WatchTx{tx, w}
		if err := f(locked); err != nil {
			return err
		}
		w = locked.W
		return tx.exec(ctx, `UPDATE watches SET tenant = $2, user_id = $3, state = $4, stream = $5, spec = $6, progress = $7 WHERE key = $1`,
			key, w.Owner.Tenant, w.Owner.User, w.State, w.Stream, asJSON{w.Spec}, asJSON{w.WatchProgress})
	})
}

// WatchProposal is a definition that a worker has yet to check.
type WatchProposal struct {
	Owner harness.Identity `json:"owner"`
	Spec  WatchSpec        `json:"spec"`
	// Refusal is why the worker would not take it.
	Refusal string `json:"refusal,omitempty"`
}

// PutWatchProposal stores a proposal, and drops those abandoned a day ago.
func (s *Store) PutWatchProposal(ctx context.Context, id string, p WatchProposal) error {
	now := Now()
	return s.Update(ctx, func(tx *Tx) error {
		if err := tx.exec(ctx, `DELETE FROM watch_proposals WHERE created_at < $1`, now.Add(-24*time.Hour).UnixMicro()); err != nil {
			return err
		}
		return tx.exec(ctx, `INSERT INTO watch_proposals VALUES ($1, $2, $3)`, id, asMicros{&now}, asJSON{p})
	})
}

// WatchProposal returns a proposal.
func (r Reader) WatchProposal(ctx context.Context, id string) (WatchProposal, error) {
	return one(ctx, r, jsonColumn[WatchProposal], `SELECT body FROM watch_proposals WHERE id = $1`, id)
}

// ReplaceWatchProposal changes a proposal, unless it has been dropped.
func (s *Store) ReplaceWatchProposal(ctx context.Context, id string, p WatchProposal) error {
	return s.Update(ctx, func(tx *Tx) error {
		return tx.exec(ctx, `UPDATE watch_proposals SET body = $2 WHERE id = $1`, id, asJSON{p})
	})
}

// DeleteWatchProposal drops a proposal.
func (s *Store) DeleteWatchProposal(ctx context.Context, id string) error {
	return s.Update(ctx, func(tx *Tx) error { return tx.exec(ctx, `DELETE FROM watch_proposals WHERE id = $1`, id) })
}
