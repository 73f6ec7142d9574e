package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/belay/belay/internal/wire"
)

// now is the time of a run's tree: the real one, and what has been skipped.
func (c *Cluster) now(key wire.Key) time.Time { return time.Now().Add(c.skipped[key.Root()]) }

// Skip moves the clock of a run's tree on by d, and fires the timers that this
// passes, in order. It first lets the workflows catch up with the store, where the
// pending requests are open.
func (c *Cluster) Skip(ctx context.Context, key wire.Key, d time.Duration, pending []string) error {
	var end time.Time
	for done := false; !done; {
		if err := c.until(ctx, func() bool {
			if !c.all(key, (*flow).settled) || slices.ContainsFunc(pending, func(id string) bool { return !c.awaited[id] }) {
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

// settled reports whether a workflow waits only for what may take any time.
func (f *flow) settled() bool {
	if f.busy {
		return false
	}
	for _, s := range f.current.slots {
		if s.prompt {
			return false
		}
	}
	return true
}

// skipToNext fires the first timer before end or, with none, skips to end.
func (c *Cluster) skipToNext(key wire.Key, end time.Time) (fired bool) {
	var timers []*slot
	c.all(key, func(f *flow) bool {
		for _, s := range f.current.slots {
			if s.timer != nil && !s.answered {
				timers = append(timers, s)
			}
		}
		return true
	})
	slices.SortFunc(timers, func(a, b *slot) int { return a.due.Compare(b.due) })
	if fired = len(timers) > 0 && !timers[0].due.After(end); fired {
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
