package watcher_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// mortal is a store whose process dies at a given step, and does nothing after.
// The steps are each side of every commit and of every send.
type mortal struct {
	*store.Store
	left atomic.Int64
	die  context.CancelFunc
}

func (m *mortal) step() error {
	if m.left.Add(-1) >= 0 {
		return nil
	}
	m.die()
	return journal.ErrOwnerGone // The journal would retry any other error.
}

func (m *mortal) UpdateWatch(ctx context.Context, key wire.WatchKey, f func(*store.WatchTx) error) error {
	if err := m.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		if err := f(tx); err != nil {
			return err
		}
		return m.step()
	}); err != nil {
		return err
	}
	return m.step()
}

// wakeAndDie reports whether a wake lasted long enough to die at that step.
func (r *rig) wakeAndDie(step int) bool {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	m := &mortal{Store: r.store, die: cancel}
	m.left.Store(int64(step))
	doomed := *r.Engine
	doomed.Store, doomed.Lease = m, 40*time.Millisecond
	r.sink.before, r.sink.after = m.step, m.step
	_, err := wake(ctx, &doomed, wire.BySchedule)
	r.sink.before, r.sink.after = nil, nil
	if ctx.Err() == nil {
		require.NoError(r.t, err)
	}
	return ctx.Err() != nil
}

// resolveTruthfully plays a person who looks whether the digest arrived.
func (r *rig) resolveTruthfully() bool {
	status := r.status()
	if status.Hold != watch.HoldUnknown {
		return false
	}
	as := harness.Retry
	if r.sink.has(status.Digest) {
		as = harness.Happened
	}
	require.NoError(r.t, r.Resolve(r.t.Context(), key, as))
	return true
}

// aCrashAtAnyStepLosesAndRepeatsNothing crashes each of many wakes one step later.
func aCrashAtAnyStepLosesAndRepeatsNothing(notify watch.Destination) func(*testing.T, *rig) {
	return func(t *testing.T, r *rig) {
		d := define()
		d.Notify, d.MaxPerDigest, r.feed.pageSize = notify, 2, 2
		r.add(d)
		var want []string
		steps, asked := 0, 0
		for died := true; died; steps++ {
			mail := []string{fmt.Sprint("a", steps), fmt.Sprint("b", steps), fmt.Sprint("c", steps)}
			r.feed.add(mail...)
			want, r.now = append(want, mail...), r.now.Add(24*time.Hour)
			died = r.wakeAndDie(steps)
			if r.after(time.Minute); r.resolveTruthfully() {
				asked++
				r.after(0)
			}
			require.Equal(t, want, slices.Concat(r.sink.batches()...), "after a crash at step %d", steps)
			require.Equal(t, 2, r.status().SendsToday, "after a crash at step %d", steps)
		}
		assert.Greater(t, steps, 20)
		assert.Equal(t, notify == destination{}, asked > 0, "a person is asked only if nothing else can tell")
	}
}
