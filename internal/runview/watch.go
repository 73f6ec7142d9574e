package runview

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
)

const (
	// A batch ends at whichever limit comes first. The events that are read ahead have the same
	// limits, so a reader that stalls holds little memory.
	maxBatchEvents = 1000
	maxBatchBytes  = 256 << 10
	// catchUpTimeout is how long a batch waits for an event that is known to be stored. In the
	// view of a child, that event may belong to another run, and so never come.
	catchUpTimeout = 80 * time.Millisecond
	// retryInterval is the pause before the pending requests are read again after an error.
	retryInterval = 250 * time.Millisecond
)

// Batch is the next part of a run.
type Batch struct {
	// Events have their full data, even if it was too large for the log.
	Events []harness.Event
	// Pending lists the requests that now wait for a person, oldest first. A request is listed
	// only once the events before it have been delivered, and a replay lists none that has been
	// answered.
	Pending []harness.Request
	// More is set if the batch is full, and the next is at hand.
	More bool
}

// Watch returns the events of a run after the one numbered after, in batches of those that are
// at hand. The sequence ends after the run's last event, or with an error.
func Watch(ctx context.Context, run *belay.Run, after int64) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		room := semaphore.NewWeighted(maxBatchBytes)
		w := watcher{run: run, events: stream(ctx, run, after, room), room: room, seen: after, stale: true}
		for !w.ended {
			batch, err := w.next(ctx)
			if !yield(batch, nil) {
				return
			}
			if err != nil {
				yield(Batch{}, err)
				return
			}
		}
	}
}

type watcher struct {
	run    *belay.Run
	events <-chan streamed
	// room counts the bytes in events.
	room *semaphore.Weighted
	// seen is the number of the last event that was taken.
	seen    int64
	pending []harness.Request
	// stale is set if pending may be out of date.
	stale bool
	ended bool
}

// changesPending lists the events after which other requests may be waiting.
var changesPending = []harness.EventType{
	harness.ApprovalRequested, harness.ApprovalDecided, harness.EffectUnknown, harness.EffectResolved,
	harness.InputRequested, harness.InputReceived, harness.InputApplied, harness.RunFinished,
}

// next waits for something new, and returns it. A batch may come with an error.
//
// The pending requests are read from the store, because a request in a replayed event may have been
// answered long ago. That read comes with the number of the newest event that it reflects, the target.
// The batch takes the events up to the target, so that a request follows what led to it. An event
// beyond the target that may have changed the requests makes the next batch read them again.
func (w *watcher) next(ctx context.Context) (batch Batch, err error) {
	// A batch waits for at least one event, unless it has other news.
	target, patience := w.seen+1, time.Duration(0)
	fresh, wasStale := w.pending, w.stale
	if w.stale {
		if info, err := w.run.Info(ctx); err != nil {
			patience = retryInterval // The stream reports an outage that lasts.
		} else {
			fresh, w.stale, target, patience = info.Pending, false, info.LastSeq, catchUpTimeout
		}
	}

	for size := int64(0); err == nil && !w.ended && (w.seen < target || len(w.events) > 0); {
		if len(batch.Events) == maxBatchEvents || size >= maxBatchBytes {
			w.stale = w.stale || wasStale
			return Batch{Events: batch.Events, Pending: w.pending, More: true}, nil
		}
		var timeout <-chan time.Time
		if patience > 0 {
			timeout = time.After(patience)
		}
		select {
		case item, open := <-w.events:
			if !open {
				w.ended, fresh, err = true, nil, context.Cause(ctx)
			} else if err = item.err; err == nil {
				w.room.Release(item.size())
				size += item.size()
				batch.Events, w.seen = append(batch.Events, item.event), item.event.Seq
				isCovered := wasStale && w.seen <= target
				w.stale = w.stale || !isCovered && slices.Contains(changesPending, item.event.Type)
			}
		case <-timeout:
			target = w.seen
		}
	}
	w.pending, batch.Pending = fresh, fresh
	return batch, err
}

type streamed struct {
	event harness.Event
	err   error
}

// size returns the room that an event takes. One that is larger than all the room takes all of it.
func (s streamed) size() int64 { return min(int64(len(s.event.Data)), maxBatchBytes) }

// stream delivers a run's events, and closes the channel after the last. The receiver must release
// the room of each event.
func stream(ctx context.Context, run *belay.Run, after int64, room *semaphore.Weighted) <-chan streamed {
	events := make(chan streamed, maxBatchEvents)
	go func() {
		defer close(events)
		for event, err := range run.Events(ctx, after) {
			item := streamed{withFullData(ctx, run, event), err}
			if room.Acquire(ctx, item.size()) != nil {
				return
			}
			select {
			case events <- item:
			case <-ctx.Done():
				return
			}
		}
	}()
	return events
}

// withFullData loads the data of an event that was too large for the log and is stored as
// an artifact. If the user may not read the artifact, it returns the event unchanged.
func withFullData(ctx context.Context, run *belay.Run, event harness.Event) harness.Event {
	var data struct {
		Artifact string `json:"artifact"`
	}
	if bytes.Contains(event.Data, []byte(`"artifact"`)) && event.Decode(&data) == nil && data.Artifact != "" {
		if body, err := run.Artifact(ctx, data.Artifact); err == nil {
			event.Data = body
		}
	}
	return event
}
