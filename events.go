package belay

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

const (
	// A reader holds one page of events. The page ends at whichever limit comes first, and so holds
	// at most twice pageBytes.
	pageEvents = 256
	pageBytes  = harness.MaxEventBytes

	// storeOutageTimeout is how long a reader keeps trying while the store is down.
	storeOutageTimeout = 2 * time.Minute
	storeRetryInterval = 250 * time.Millisecond
)

// Events returns the events of the run and its children, starting after the event
// whose Seq is after. Pass zero to get them all. If the run is still going, Events
// waits for new events. The sequence ends after the run's own [harness.RunFinished],
// or with an error.
//
// Any number of readers can read at their own pace, and none of them affects the run.
func (r *Run) Events(ctx context.Context, after int64) iter.Seq2[harness.Event, error] {
	return func(yield func(harness.Event, error) bool) {
		for cursor, limit := max(after, 0), pageEvents; ; {
			page, err := r.nextPage(ctx, cursor, limit)
			if err == nil && len(page) > 0 && page[0].Seq > cursor+1 {
				err = &GapError{Earliest: page[0].Seq - 1}
			}
			if err != nil {
				yield(harness.Event{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			// The database sends all the rows that were asked for, so ask for few if they are large.
			limit = min(pageEvents, 4*len(page))
			for _, event := range page {
				cursor = event.Seq
				if r.isSelfOrDescendant(event.RunID) && !yield(event, nil) || event.RunID == r.ID() && event.Type == harness.RunFinished {
					return
				}
			}
		}
	}
}

// nextPage waits for events after the cursor. It returns an empty page if the run has
// finished and there are no more.
func (r *Run) nextPage(ctx context.Context, cursor int64, limit int) (page []harness.Event, err error) {
	err = r.await(ctx, func(run store.Run) (done bool, err error) {
		// The status was read before the events. In the other order, the run could add its
		// last events and finish between the two reads, and those events would be lost.
		page, err = r.client.store.EventPage(ctx, r.key, cursor, limit, pageBytes)
		return len(page) > 0 || run.Status.Finished(), err
	})
	return page, err
}

// await calls check with the run's row, and again after each new event of the run's tree, until
// check reports that it is done. It treats an error as an outage of the store, and returns the error
// only if the outage lasts for storeOutageTimeout.
func (r *Run) await(ctx context.Context, check func(store.Run) (done bool, err error)) error {
	s := r.client.store
	var failingSince time.Time
	for {
		seq, done, err := r.checkOnce(ctx, check)
		switch {
		case err == nil && done:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil:
			failingSince = time.Time{}
			s.AwaitEvents(ctx, r.key, seq)
			continue
		case errors.Is(err, store.ErrNotFound), errors.Is(err, ErrNotFound):
			return errRemoved
		case failingSince.IsZero():
			failingSince = time.Now()
		}
		if s.Closed() || time.Since(failingSince) > storeOutageTimeout {
			return err
		}
		select {
		case <-time.After(storeRetryInterval):
		case <-ctx.Done():
		}
	}
}

// checkOnce calls check once. seq is the number of the newest event from before the call.
func (r *Run) checkOnce(ctx context.Context, check func(store.Run) (bool, error)) (seq int64, done bool, err error) {
	if seq, err = r.client.store.LastSeq(ctx, r.key); err != nil {
		return seq, false, err
	}
	run, err := r.load(ctx)
	if err == nil {
		done, err = check(run)
	}
	if err == nil && done {
		_, err = r.load(ctx) // What check has read must not be another run's.
	}
	return seq, done, err
}
