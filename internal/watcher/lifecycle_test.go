package watcher_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

func anUpdateNeedsAHigherVersionAndKeepsTheWork(t *testing.T, r *rig) {
	d := define()
	d.Version, d.MaxPerDay = 2, 1
	r.add(d)
	r.feed.add("a")
	r.after(0)
	r.feed.add("b")
	r.after(0)
	r.feed.add("c")
	r.add(d) // Adding it again changes nothing.

	d.MaxPerDay = 2
	assert.ErrorContains(t, r.activate(owner, d), "set version to 3")
	d.Version = 1
	assert.ErrorContains(t, r.activate(owner, d), "older than the active one")
	d.Version = 3
	r.add(d)
	r.after(0)
	r.feed.add("d")
	r.after(0)
	assert.Equal(t, [][]string{{"a"}, {"b", "c"}}, r.sink.batches())

	r.feed.add("old at the new source")
	d.Version, d.Source = 4, source{Name: "another"}
	r.add(d)
	r.after(24 * time.Hour)
	assert.Equal(t, [][]string{{"a"}, {"b", "c"}, {"d"}}, r.sink.batches())
	assert.Equal(t, []string{"added", "sent", "updated", "sent", "updated", "sent"}, r.actions())
}

func aWatchBelongsToItsTenantAndOwner(t *testing.T, r *rig) {
	d := define()
	r.add(d)
	colleague, stranger := harness.Identity{Tenant: "acme", User: "bob"}, harness.Identity{Tenant: "else", User: "ada"}
	for _, who := range []harness.Identity{colleague, stranger} {
		_, err := r.Find(t.Context(), who, "inbox")
		assert.ErrorIs(t, err, store.ErrNotFound)
		listed, err := r.store.Watches(t.Context(), who)
		require.NoError(t, err)
		assert.Empty(t, listed)
	}
	d.Version = 9
	assert.ErrorContains(t, r.activate(colleague, d), "another user's watch")
	require.NoError(t, r.activate(stranger, d))
	assert.Equal(t, 1, r.status().Version)
}

func pauseKeepsEverythingAndDeleteKeepsTheLog(t *testing.T, r *rig) {
	r.add(define())
	r.feed.add("a")
	_, err := r.Poll(t.Context(), wire.WatchWake{Watch: key})
	require.NoError(t, err)
	require.NoError(t, r.SetState(t.Context(), key, watch.Paused))
	r.feed.add("b")
	r.after(90 * 24 * time.Hour)
	assert.Equal(t, []any{1, watch.HoldPaused, ""}, []any{r.status().Pending, r.status().Hold, r.problems()})
	require.NoError(t, r.SetState(t.Context(), key, watch.Active))
	r.after(0)

	r.sink.before = func() error { return errors.Join(errRefused, r.SetState(t.Context(), key, watch.Deleted)) }
	r.feed.add("c")
	r.after(0)
	require.NoError(t, r.Retire(t.Context(), key))
	assert.ErrorContains(t, r.SetState(t.Context(), key, watch.Active), "is deleted")
	deleted, err := r.store.Watch(t.Context(), key)
	require.NoError(t, err)
	assert.Nil(t, deleted.Spec.Notify.Options, "they may hold a URL")

	r.sink.before = nil
	r.feed.add("while deleted")
	r.add(define())
	r.feed.add("d")
	r.after(0)
	assert.Equal(t, [][]string{{"a", "b"}, {"d"}}, r.sink.batches())
	assert.Equal(t, []string{"added", "paused", "resumed", "sent", "deleted", "added", "sent"}, r.actions())
}

func TestAWatchThatNothingWakesSaysSo(t *testing.T) {
	r := newRig(t)
	r.add(define())
	r.now = r.now.Add(time.Hour)
	assert.Contains(t, r.problems(), "schedule: no poll has run for 1h")
	r.after(0)
	assert.Empty(t, r.problems())
}

func TestReadingStopsWhileTooMuchIsPending(t *testing.T) {
	r, d := newRig(t), define()
	d.MaxPerDay, r.feed.pageSize = 1, watcher.MaxPending
	r.add(d)
	r.feed.add(slices.Repeat([]string{"a"}, watcher.MaxPending+500)...)
	r.after(0)
	assert.Equal(t, watcher.MaxPending-100, r.status().Pending)
	assert.Contains(t, r.problems(), "no more are read")
	r.after(time.Minute)
	assert.Equal(t, watcher.MaxPending+400, r.status().Pending)
}

func TestAnEventIsCutToItsLimitBeforeItIsKept(t *testing.T) {
	r := newRig(t)
	r.add(define())
	r.feed.add(strings.Repeat("a", 20_000))
	r.after(0)
	require.Len(t, r.subjects(), 1)
	assert.Less(t, len(r.subjects()[0]), 8192)
	assert.Greater(t, len(r.subjects()[0]), 7000)
}
