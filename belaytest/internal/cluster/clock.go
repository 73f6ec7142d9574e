package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/belay/belay/internal/runid"
)

// now returns the simulated time for a run: the real time plus all the time that has
// been skipped. A run and its children share one clock.
func (c *Cluster) now(key runid.Key) time.Time { return time.Now().Add(c.skipped[key.Root()]) }

// Skip moves the clock of a run and its children forward by d, and fires the timers
// that fall due, in order.
//
// pending lists the IDs of the requests, such as approvals, that the store shows as
// open. Skip first waits until the workflows know about each of them, because the timer
// that expires a request does not exist before then.
func (c *Cluster) Skip(ctx context.Context, key runid.Key, d time.Duration, pending []string) error {
	var end time.Time
	for done := false; !done; {
		if err := c.waitUntil(ctx, func() bool {
			if !c.all(key, (*workflowState).idle) || slices.ContainsFunc(pending, func(id string) bool { return !c.awaited[id] }) {
				return false
			}
			if end.IsZero() {
				end = c.now(key).Add(d)
			}
			done = !c.skipToNext(key, end)
			return true
		}); err != nil {
			return err
		}
	}
	return nil
}

// idle reports whether a workflow has processed its arrivals, and has no ungated
// activity in progress whose result is about to arrive.
func (f *workflowState) idle() bool {
	if f.busy {
		return false
	}
	for _, s := range f.current.pending {
		if s.ungated {
			return false
		}
	}
	return true
}

// skipToNext moves the clock to the earliest timer that is due by end, and fires it. If
// there is no such timer, it moves the clock to end and returns false.
func (c *Cluster) skipToNext(key runid.Key, end time.Time) (fired bool) {
	var timers []*pendingCommand
	c.all(key, func(f *workflowState) bool {
		for _, s := range f.current.pending {
			if s.timer != nil && !s.answered {
				timers = append(timers, s)
			}
		}
		return true
	})
	slices.SortFunc(timers, func(a, b *pendingCommand) int { return a.due.Compare(b.due) })
	fired = len(timers) > 0 && !timers[0].due.After(end)
	if fired {
		end = timers[0].due
	}
	c.skipped[key.Root()] += max(end.Sub(c.now(key)), 0)
	if fired {
		timers[0].answerLocked(nil, nil)
	}
	for _, s := range timers {
		s.timer.Reset(s.due.Sub(c.now(key)))
	}
	return fired
}
