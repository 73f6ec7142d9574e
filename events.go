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
	eventPage = 256

	// A reader polls the store for new events. The pause between polls doubles from
	// firstPoll up to busyPoll, and becomes idlePoll once nothing has arrived for
	// idleAfter.
	firstPoll = 5 * time.Millisecond
	busyPoll  = 40 * time.Millisecond
	idlePoll  = 250 * time.Millisecond
	idleAfter = time.Minute
	// storeOutageTimeout is how long a reader keeps trying while the store is down.
	storeOutageTimeout = 2 * time.Minute
)

// Events returns the events of the run and its children, starting after the event
// whose Seq is after. Pass zero to get them all. If the run is still going, Events
// waits for new events. The sequence ends after the run's own [harness.RunFinished],
// or with an error.
//
// Any number of readers can read at their own pace, and none of them affects the run.
func (r *Run) Events(ctx context.Context, after int64) iter.Seq2[harness.Event, error] {
	return func(yield func(harness.Event, error) bool) {
		for cursor := max(after, 0); ; {
			page, err := r.nextPage(ctx, cursor)
			if err == nil && len(page) > 0 && page[0].Seq > cursor+1 {
				err = &GapError{Earliest: page[0].Seq - 1}
			}
			if err != nil {
				yield(harness.Event{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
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
func (r *Run) nextPage(ctx context.Context, cursor int64) (page []harness.Event, err error) {
	s := r.client.store
	err = r.client.poll(ctx, func() (done bool, err error) {
		// Read the status before the events. In the other order, the run could add its
		// last events and finish between the two reads, and those events would be lost.
		run, err := s.Run(ctx, r.key)
		if err != nil {
			return false, err
		}
		page, err = s.Events(ctx, r.key, cursor, eventPage)
		return len(page) > 0 || run.Status.Finished(), err
	})
	return page, err
}

// poll calls check until it reports that it is done. It treats an error from check as
// an outage of the store, and returns the error only if the outage lasts for
// storeOutageTimeout.
func (c *connection) poll(ctx context.Context, check func() (done bool, err error)) error {
	start := time.Now()
	for pause, lastSuccess := firstPoll, start; ; pause = min(2*pause, busyPoll) {
		done, err := check()
		switch {
		case err == nil && done:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil:
			lastSuccess = time.Now()
		case errors.Is(err, store.ErrNotFound):
			return notFound("the run has been removed")
		case c.store.Closed(), time.Since(lastSuccess) > storeOutageTimeout:
			return err
		}
		if err != nil || time.Since(start) > idleAfter {
			pause = idlePoll
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}
