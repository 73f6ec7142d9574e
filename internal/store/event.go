package store

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/text/bigjson"
)

// The event log
//
// Clients learn what a run is doing by reading its events. A client may disconnect at
// any time and a worker may crash at any time, and the client must still see every
// event once and in order. Each tree has one log, which the root run shares with its
// children, and a client's position in it is just the number of the last event read.
//
// The invariants are:
//
//  1. An event is written in the same transaction as the change that it reports. So
//     no event reports a change that was rolled back, and a crash cannot separate a
//     change from its event.
//  2. A tree's events are numbered 1, 2, 3 and so on, without gaps. The counter is in
//     the tree's row, so a rollback gives the numbers back.
//  3. Events are committed in the order of their numbers, because the transaction
//     holds the tree's lock. Once a reader has seen event n, no event with a lower
//     number can appear.
//  4. An event never changes. Only [Store.Prune] deletes events. It deletes the oldest
//     first and keeps the last for as long as the run exists, so a reader can tell
//     from the numbers that some are missing.
//  5. An event's data is limited to [harness.MaxEventBytes]. Larger data is stored as
//     an artifact, which the event names.
//
// [Store.UpdateRun] reads the counter when it locks the tree, [RunTx.Emit] increases
// it and inserts a row, and UpdateRun saves it before the commit. Readers take no lock,
// so a slow reader never delays a run. await.go explains how they wait for new events.
//
// A database sequence would number events without the lock, but it breaks invariants 2
// and 3: event 8 could be committed before event 7, and a reader that had moved on to 8
// would never see 7. Temporal's history cannot serve as the log either. Its size is
// limited, and it cannot be written in a transaction of the store.

// Emit adds an event of the transaction's run to its tree's log.
func (tx *RunTx) Emit(ctx context.Context, kind harness.EventType, data any) error {
	return tx.emitFor(ctx, tx.Run.Key, kind, data)
}

func (tx *RunTx) emitFor(ctx context.Context, run runid.Key, kind harness.EventType, data any) error {
	body, err := bigjson.Marshal(data)
	if err != nil {
		return err
	}
	if len(body) > harness.MaxEventBytes {
		if body, err = tx.moveToArtifact(ctx, body); err != nil {
			return err
		}
	}
	tx.lastSeq++
	err = tx.exec(ctx, `INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6)`,
		run.Root(), tx.lastSeq, run, asMicros{new(Now())}, kind, body)
	if err != nil || tx.observer == nil {
		return err
	}
	return (*tx.observer)(ctx, tx, run, kind, data)
}

// Seq returns the number of the newest event, counting those of this transaction.
func (tx *RunTx) Seq() int64 { return tx.lastSeq }

// Warn emits a warning for each message.
func (tx *RunTx) Warn(ctx context.Context, messages ...string) error {
	for _, message := range messages {
		if err := tx.Emit(ctx, harness.Warning, harness.Notice{Message: message}); err != nil {
			return err
		}
	}
	return nil
}

// moveToArtifact stores an event's oversized data as an artifact. It returns the data
// to log instead: as many of the smallest fields as fit, and the artifact's ID.
func (tx *RunTx) moveToArtifact(ctx context.Context, body []byte) ([]byte, error) {
	artifact, err := tx.PutArtifact(ctx, tx.Run.Identity, body)
	if err != nil {
		return nil, err
	}
	var fields map[string]eventField
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, err
	}
	kept := map[string]any{}
	room := harness.MaxEventBytes - 1024 // Leave space for the fields' names.
	names := slices.Sorted(maps.Keys(fields))
	slices.SortStableFunc(names, func(a, b string) int { return fields[a].size - fields[b].size })
	for _, name := range names {
		room -= fields[name].size
		if room >= 0 {
			kept[name] = fields[name].value
		}
	}
	kept["artifact"] = artifact.ID
	return json.Marshal(kept)
}

// eventField is a field of an event's data. It copies the value only if that could fit in an event.
type eventField struct {
	size  int
	value json.RawMessage
}

func (f *eventField) UnmarshalJSON(data []byte) error {
	f.size = len(data)
	if f.size <= harness.MaxEventBytes {
		f.value = slices.Clone(data)
	}
	return nil
}

// Events returns up to limit events of a run's tree whose numbers are above after.
func (r Reader) Events(ctx context.Context, key runid.Key, after int64, limit int) ([]harness.Event, error) {
	return r.EventPage(ctx, key, after, limit, math.MaxInt)
}

// EventPage is like [Reader.Events], but also ends with the event whose data brings the page to maxBytes.
func (r Reader) EventPage(ctx context.Context, key runid.Key, after int64, limit, maxBytes int) ([]harness.Event, error) {
	isFull := func(e harness.Event) bool {
		maxBytes -= len(e.Data)
		return maxBytes <= 0
	}
	events, err := allUntil(ctx, r, isFull, func(e *harness.Event) []any {
		return []any{&e.Seq, &e.RunID, asMicros{&e.Time}, &e.Type, (*[]byte)(&e.Data)}
	}, `SELECT seq, run_key, time, type, data FROM events WHERE root_key = $1 AND seq > $2 ORDER BY seq LIMIT $3`,
		key.Root(), after, limit)
	for i, event := range events {
		run := runid.Key(event.RunID)
		events[i].RunID, events[i].ParentRunID = run.RunID(), run.Parent().RunID()
	}
	return events, err
}

// EventData returns the data of all the events of one type that a run and its descendants have had.
func (r Reader) EventData(ctx context.Context, key runid.Key, kind harness.EventType) ([][]byte, error) {
	return all(ctx, r, plainColumn[[]byte], `SELECT data FROM events WHERE root_key = $1 AND type = $2
		AND (run_key = $3 OR substr(run_key, 1, length(CAST($4 AS TEXT))) = $4)`, key.Root(), kind, key, string(key)+"/")
}

// LastSeq returns the number of the newest event of a run's tree.
func (r Reader) LastSeq(ctx context.Context, key runid.Key) (int64, error) {
	return one(ctx, r, plainColumn[int64], `SELECT last_seq FROM trees WHERE root_key = $1`, key.Root())
}
