package store

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// Emit adds an event of the transaction's run to its tree's log.
func (tx *RunTx) Emit(ctx context.Context, kind harness.EventType, data any) error {
	return tx.emitFor(ctx, tx.Run.Key, kind, data)
}

func (tx *RunTx) emitFor(ctx context.Context, run runid.Key, kind harness.EventType, data any) error {
	body, err := json.Marshal(data)
	if err != nil {
		return err
	}
	if len(body) > harness.MaxEventBytes {
		if body, err = tx.spill(ctx, body); err != nil {
			return err
		}
	}
	tx.lastSeq++
	return tx.exec(ctx, `INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6)`,
		run.Root(), tx.lastSeq, run, asMicros{new(Now())}, kind, body)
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

// spill stores an event's data as an artifact, and returns its smallest fields
// with the artifact's ID.
func (tx *RunTx) spill(ctx context.Context, body []byte) ([]byte, error) {
	artifact, err := tx.PutArtifact(ctx, tx.Run.Identity, body)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, err
	}
	room := harness.MaxEventBytes - 1024 // for the names
	for _, name := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(fields))), func(a, b string) int {
		return len(fields[a]) - len(fields[b])
	}) {
		if room -= len(fields[name]); room < 0 {
			delete(fields, name)
		}
	}
	fields["artifact"] = json.RawMessage(strconv.Quote(artifact.ID))
	return json.Marshal(fields)
}

// Events returns up to limit events of a run's tree that follow the cursor.
func (r Reader) Events(ctx context.Context, key runid.Key, after int64, limit int) ([]harness.Event, error) {
	events, err := all(ctx, r, func(e *harness.Event) []any {
		return []any{&e.Seq, &e.RunID, asMicros{&e.Time}, &e.Type, (*[]byte)(&e.Data)}
	}, `SELECT seq, run_key, time, type, data FROM events WHERE root_key = $1 AND seq > $2 ORDER BY seq LIMIT $3`,
		key.Root(), after, limit)
	for i, event := range events {
		run := runid.Key(event.RunID)
		events[i].RunID, events[i].ParentRunID = run.RunID(), run.Parent().RunID()
	}
	return events, err
}

// LastSeq returns the number of the newest event of a run's tree.
func (r Reader) LastSeq(ctx context.Context, key runid.Key) (int64, error) {
	return one(ctx, r, plainColumn[int64], `SELECT last_seq FROM trees WHERE root_key = $1`, key.Root())
}
