package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// WatchDecision is what a watch did with an event from its source.
type WatchDecision string

// The decisions that a watch can make about an event.
const (
	EventQueued   WatchDecision = "queued"
	EventFiltered WatchDecision = "filtered"
	EventSkipped  WatchDecision = "skipped"
)

// MaxWatchLog is how many entries of a watch's log are kept.
const MaxWatchLog = 1000

// See records the decision about the event with this ID. If the event has been seen
// before, it changes nothing and reports false.
func (tx *WatchTx) See(ctx context.Context, id string, decision WatchDecision, now time.Time) (bool, error) {
	return tx.changed(ctx, `INSERT INTO watch_seen VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, tx.W.Key, id, decision, asMicros{&now})
}

// Unseen returns the event IDs for which the watch has recorded no decision, in their
// given order.
func (r Reader) Unseen(ctx context.Context, key wire.WatchKey, ids []string) ([]string, error) {
	seen := map[string]bool{}
	for batch := range slices.Chunk(ids, 100) {
		args, marks := []any{key}, make([]string, len(batch))
		for i, id := range batch {
			args, marks[i] = append(args, id), fmt.Sprintf("$%d", i+2)
		}
		found, err := all(ctx, r, plainColumn[string], `SELECT id FROM watch_seen WHERE watch_key = $1 AND id IN (`+strings.Join(marks, ",")+`)`, args...)
		if err != nil {
			return nil, err
		}
		for _, id := range found {
			seen[id] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return seen[id] }), nil
}

// ForgetSeen drops the decisions made before a time.
func (tx *WatchTx) ForgetSeen(ctx context.Context, before time.Time) error {
	return tx.exec(ctx, `DELETE FROM watch_seen WHERE watch_key = $1 AND time < $2`, tx.W.Key, asMicros{&before})
}

// ForgetStream deletes the event IDs and thread counts that the watch has recorded.
func (tx *WatchTx) ForgetStream(ctx context.Context) error {
	if err := tx.exec(ctx, `DELETE FROM watch_threads WHERE watch_key = $1`, tx.W.Key); err != nil {
		return err
	}
	return tx.exec(ctx, `DELETE FROM watch_seen WHERE watch_key = $1`, tx.W.Key)
}

// Enqueue adds a pending event.
func (tx *WatchTx) Enqueue(ctx context.Context, event watch.Event) error {
	tx.W.Queued++
	return tx.exec(ctx, `INSERT INTO watch_events VALUES ($1, $2, $3)`, tx.W.Key, tx.W.Queued, asJSON{event})
}

// Dequeue drops the n oldest pending events.
func (tx *WatchTx) Dequeue(ctx context.Context, n int) error {
	tx.W.Done += int64(n)
	return tx.exec(ctx, `DELETE FROM watch_events WHERE watch_key = $1 AND seq <= $2`, tx.W.Key, tx.W.Done)
}

// PendingEvents returns the n oldest events that were pending when w was read. It
// leaves out any that have been dequeued since.
func (r Reader) PendingEvents(ctx context.Context, w Watch, n int) ([]watch.Event, error) {
	return all(ctx, r, jsonColumn[watch.Event], `SELECT body FROM watch_events WHERE watch_key = $1 AND seq <= $2 ORDER BY seq`, w.Key, w.Done+int64(n))
}

// CountThreads adds one to the number of triage runs that each thread has caused on a
// day, and returns the lowest of the new counts. It deletes the counts of other days.
func (tx *WatchTx) CountThreads(ctx context.Context, day string, threads []string) (lowest int, err error) {
	if err := tx.exec(ctx, `DELETE FROM watch_threads WHERE watch_key = $1 AND day <> $2`, tx.W.Key, day); err != nil {
		return 0, err
	}
	for i, thread := range slices.Compact(slices.Sorted(slices.Values(threads))) {
		runs, err := one(ctx, tx.Reader, plainColumn[int], `INSERT INTO watch_threads VALUES ($1, $2, $3, 1)
			ON CONFLICT (watch_key, thread) DO UPDATE SET runs = watch_threads.runs + 1 RETURNING runs`, tx.W.Key, thread, day)
		if err != nil {
			return 0, err
		}
		if i == 0 || runs < lowest {
			lowest = runs
		}
	}
	return lowest, nil
}

// ForgetEffects deletes the watch's effects from the effect journal.
func (tx *WatchTx) ForgetEffects(ctx context.Context) error {
	return tx.exec(ctx, `DELETE FROM effects WHERE owner = $1`, tx.W.Key)
}

// Log adds an entry to the watch's log, which keeps the newest [MaxWatchLog] entries.
func (tx *WatchTx) Log(ctx context.Context, entry watch.LogEntry) error {
	tx.W.Logged++
	if err := tx.exec(ctx, `DELETE FROM watch_log WHERE watch_key = $1 AND seq <= $2`, tx.W.Key, tx.W.Logged-MaxWatchLog); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO watch_log VALUES ($1, $2, $3)`, tx.W.Key, tx.W.Logged, asJSON{entry})
}

// WatchLog returns a watch's log, oldest entry first.
func (r Reader) WatchLog(ctx context.Context, key wire.WatchKey) ([]watch.LogEntry, error) {
	return all(ctx, r, jsonColumn[watch.LogEntry], `SELECT body FROM watch_log WHERE watch_key = $1 ORDER BY seq`, key)
}
