package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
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

// PendingEvent is an event in a watch's queue.
type PendingEvent struct {
	Number int64 `json:"-"`
	watch.Event
	// Summary is what the agent that judged the event has said of it.
	Summary string `json:"summary,omitempty"`
}

// ReplaceEvent changes a pending event.
func (tx *WatchTx) ReplaceEvent(ctx context.Context, event PendingEvent) error {
	return tx.exec(ctx, `UPDATE watch_events SET body = $3 WHERE watch_key = $1 AND seq = $2`, tx.W.Key, event.Number, asJSON{event})
}

// Dequeue drops some pending events.
func (tx *WatchTx) Dequeue(ctx context.Context, numbers []int64) error {
	w := &tx.W
	w.Done += int64(len(numbers))
	w.Urgent = slices.DeleteFunc(w.Urgent, func(n int64) bool { return slices.Contains(numbers, n) })
	if err := tx.exec(ctx, `DELETE FROM watch_events WHERE watch_key = $1 AND seq IN `+numberList(numbers), w.Key); err != nil || w.SendThrough == 0 {
		return err
	}
	left, err := tx.PendingNumbers(ctx, w.Key, 0, w.SendThrough, 1)
	if len(left) == 0 {
		w.SendThrough = 0
	}
	return err
}

// EmptyQueue drops all the pending events.
func (tx *WatchTx) EmptyQueue(ctx context.Context) error {
	w := &tx.W
	w.Done, w.Judged, w.Urgent, w.SendThrough, w.Digest, w.Judging = w.Queued, w.Queued, nil, 0, nil, nil
	return tx.exec(ctx, `DELETE FROM watch_events WHERE watch_key = $1`, w.Key)
}

// PendingNumbers returns, in order, up to limit numbers of pending events that are above after and
// at most through.
func (r Reader) PendingNumbers(ctx context.Context, key wire.WatchKey, after, through int64, limit int) ([]int64, error) {
	return all(ctx, r, plainColumn[int64], `SELECT seq FROM watch_events WHERE watch_key = $1 AND seq > $2 AND seq <= $3 ORDER BY seq LIMIT $4`, key, after, through, limit)
}

// PendingEvents returns the events with some numbers, oldest first. It leaves out any that have been dequeued.
func (r Reader) PendingEvents(ctx context.Context, key wire.WatchKey, numbers []int64) ([]PendingEvent, error) {
	return all(ctx, r, func(e *PendingEvent) []any { return []any{asJSON{e}, &e.Number} },
		`SELECT body, seq FROM watch_events WHERE watch_key = $1 AND seq IN `+numberList(numbers)+` ORDER BY seq`, key)
}

// numberList returns an SQL list of the numbers of events. It also has 0, which no event has,
// because a list cannot be empty.
func numberList(numbers []int64) string {
	list := []byte("(0")
	for _, n := range numbers {
		list = strconv.AppendInt(append(list, ','), n, 10)
	}
	return string(list) + ")"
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

// ForgetEffects deletes from the effect journal the effects of an owner, which is the watch or a
// part of it.
func (tx *WatchTx) ForgetEffects(ctx context.Context, owner string) error {
	return tx.exec(ctx, `DELETE FROM effects WHERE owner = $1`, owner)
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
