package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// Watch is the stored state of a watch. Package watcher has the logic that changes it.
type Watch struct {
	Key   wire.WatchKey
	Owner harness.Identity
	State watch.State
	// Stream identifies what the watch reads, such as one mailbox. Cursor is a position
	// in that stream.
	Stream string
	Spec   WatchSpec
	WatchProgress
}

// WatchSpec is a [watch.Definition] as it is stored, with its defaults filled in.
type WatchSpec struct {
	Version   int           `json:"version"`
	Source    AdapterSpec   `json:"source"`
	Filter    string        `json:"filter,omitempty"`
	Urgent    string        `json:"urgent,omitempty"`
	Alert     *AdapterSpec  `json:"alert,omitempty"`
	Triage    *watch.Triage `json:"triage,omitempty"`
	Notify    AdapterSpec   `json:"notify"`
	Rules     watch.Rules   `json:"rules"`
	Root      string        `json:"root"`
	TaskQueue string        `json:"task_queue"`
	// Manifest is the triage harness, if it was given as a file. ManifestRoot is the
	// folder against which its relative paths are resolved.
	Manifest     []byte `json:"manifest,omitempty"`
	ManifestRoot string `json:"manifest_root,omitempty"`
}

// AdapterSpec is a [watch.Adapter] as it is stored.
type AdapterSpec struct {
	Type    string          `json:"type"`
	Label   string          `json:"label"`
	Options json.RawMessage `json:"options,omitempty"`
}

// WatchProgress is the part of a watch's state that changes while it runs.
type WatchProgress struct {
	AddedAt time.Time `json:"added_at"`
	// AwakeAt is when the watch was last activated or resumed.
	AwakeAt time.Time `json:"awake_at"`

	Cursor string `json:"cursor"`
	// Revision increases whenever the cursor or the spec changes. A page of events is
	// discarded if the revision has changed since the page was requested.
	Revision int64     `json:"revision"`
	PolledAt time.Time `json:"polled_at,omitzero"`
	Backlog  bool      `json:"backlog,omitempty"`
	PollWait Backoff   `json:"poll_wait,omitzero"`

	RenewAt         time.Time `json:"renew_at,omitzero"`
	SubscribedUntil time.Time `json:"subscribed_until,omitzero"`

	// Events are numbered as they are queued. Queued is the number of the newest, and
	// Done counts those that have left the queue.
	Done   int64 `json:"done"`
	Queued int64 `json:"queued"`
	// Urgent holds the numbers of the pending events that are urgent, in order.
	Urgent []int64 `json:"urgent,omitempty"`
	// SendThrough is set while the events up to that number pass the rules, because a person has asked.
	SendThrough int64 `json:"send_through,omitempty"`

	// Judged is the number up to which events need no more verdict. Judging is set while a run
	// judges the next ones, and VerdictRuns counts such runs.
	Judged      int64       `json:"judged,omitempty"`
	Judging     *Judging    `json:"judging,omitempty"`
	VerdictRuns watch.Sends `json:"verdict_runs,omitzero"`

	// UrgentSends counts the digests that have passed the rules because they were urgent.
	UrgentSends watch.Sends `json:"urgent_sends,omitzero"`

	// Failing is what the last alert said. Alerts holds those that have yet to be sent, oldest first.
	Failing bool    `json:"failing,omitempty"`
	Alerts  []Alert `json:"alerts,omitempty"`
	// Listener is the worker that listens to the source, until ListensUntil.
	Listener     string    `json:"listener,omitempty"`
	ListensUntil time.Time `json:"listens_until,omitzero"`

	Digest   *OpenDigest     `json:"digest,omitempty"`
	Sends    watch.Sends     `json:"sends,omitzero"`
	Problems []watch.Problem `json:"problems,omitempty"`
	Logged   int64           `json:"logged"`
}

// Pending counts the events that are not yet delivered.
func (p WatchProgress) Pending() int { return int(p.Queued - p.Done) }

// Backoff counts consecutive failures, and says when to try again.
type Backoff struct {
	Failures int       `json:"failures"`
	Until    time.Time `json:"until"`
}

// OpenDigest is a digest that has been made but not yet delivered. A digest is a batch
// of events that are sent in one notification.
type OpenDigest struct {
	ID string `json:"id"`
	// Events counts the digest's events, and Numbers lists them. A digest that an earlier release
	// made has no Numbers, and holds the oldest events. Use [Watch.DigestNumbers].
	Events  int     `json:"events"`
	Numbers []int64 `json:"numbers,omitempty"`
	// Exempt is set if the digest passes the rules, and does not count towards the daily cap.
	Exempt bool `json:"exempt,omitempty"`
	// Triage is true until the digest's triage run has answered or been abandoned.
	Triage bool      `json:"triage,omitempty"`
	Answer string    `json:"answer,omitempty"`
	MadeAt time.Time `json:"made_at"`

	// Attempts counts the tries to send the digest. Dispatched is the time of the
	// latest, and Via is a hash of its destination.
	Attempts   int       `json:"attempts,omitempty"`
	Dispatched time.Time `json:"dispatched,omitzero"`
	Via        string    `json:"via,omitempty"`
	Note       string    `json:"note,omitempty"`
	// Doubts counts the attempts that may have arrived, and were put off to be made again.
	Doubts int `json:"doubts,omitempty"`
	// Slot is the day whose limit on sends this digest has been counted against.
	Slot string  `json:"slot,omitempty"`
	Wait Backoff `json:"wait,omitzero"`
}

// DigestNumbers returns the numbers of the events in the open digest, if there is one.
func (w Watch) DigestNumbers() (numbers []int64) {
	if w.Digest == nil {
		return nil
	} else if w.Digest.Numbers != nil {
		return w.Digest.Numbers
	}
	for n := range int64(w.Digest.Events) {
		numbers = append(numbers, w.Done+n+1)
	}
	return numbers
}

// Judging is a batch of events whose verdicts a run is giving.
type Judging struct {
	ID      string    `json:"id"`
	Numbers []int64   `json:"numbers"`
	MadeAt  time.Time `json:"made_at"`
}

// Alert is a notice about a watch's health, on its way to one destination.
type Alert struct {
	ID string `json:"id"`
	// Route identifies one of the workers' routes for notices. It is empty for the watch's own destination.
	Route     string            `json:"route,omitempty"`
	Event     watch.NoticeEvent `json:"event"`
	Text      string            `json:"text,omitempty"`
	CreatedAt time.Time         `json:"created_at"`
	Wait      Backoff           `json:"wait,omitzero"`
}

const selectWatches = `SELECT key, tenant, user_id, state, stream, spec, progress FROM watches `

func watchFields(w *Watch) []any {
	return []any{&w.Key, &w.Owner.Tenant, &w.Owner.User, &w.State, &w.Stream, asJSON{&w.Spec}, asJSON{&w.WatchProgress}}
}

// Watch returns a watch, even a deleted one.
func (r Reader) Watch(ctx context.Context, key wire.WatchKey) (Watch, error) {
	return one(ctx, r, watchFields, selectWatches+`WHERE key = $1`, key)
}

// Watches returns a user's watches in no particular order, leaving out deleted ones. If
// owner.User is empty, it returns those of the whole tenant.
func (r Reader) Watches(ctx context.Context, owner harness.Identity) ([]Watch, error) {
	return all(ctx, r, watchFields, selectWatches+`WHERE tenant = $1 AND $2 IN ('', user_id) AND state <> $3`, owner.Tenant, owner.User, watch.Deleted)
}

// WatchesOf returns the watches of every tenant that read a stream, leaving out deleted
// ones.
func (r Reader) WatchesOf(ctx context.Context, stream string) ([]Watch, error) {
	return all(ctx, r, watchFields, selectWatches+`WHERE stream = $1 AND state <> $2`, stream, watch.Deleted)
}

// LiveWatches returns the watches of every tenant, leaving out deleted ones.
func (r Reader) LiveWatches(ctx context.Context) ([]Watch, error) {
	return all(ctx, r, watchFields, selectWatches+`WHERE state <> $1`, watch.Deleted)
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
	// Refusal is the reason for which the worker rejected the definition.
	Refusal string `json:"refusal,omitempty"`
}

// PutWatchProposal stores a proposal. It also deletes proposals that are more than a
// day old, since their clients have abandoned them.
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

// ReplaceWatchProposal changes a proposal, unless it has been deleted.
func (s *Store) ReplaceWatchProposal(ctx context.Context, id string, p WatchProposal) error {
	return s.Update(ctx, func(tx *Tx) error {
		return tx.exec(ctx, `UPDATE watch_proposals SET body = $2 WHERE id = $1`, id, asJSON{p})
	})
}

// DeleteWatchProposal deletes a proposal.
func (s *Store) DeleteWatchProposal(ctx context.Context, id string) error {
	return s.Update(ctx, func(tx *Tx) error { return tx.exec(ctx, `DELETE FROM watch_proposals WHERE id = $1`, id) })
}
