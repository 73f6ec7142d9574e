package watcher

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/watch"
)

func TestADigestsIDDependsOnItsEventsAndScope(t *testing.T) {
	ab := []store.PendingEvent{{Event: watch.Event{ID: "a"}}, {Event: watch.Event{ID: "b"}}}
	assert.Equal(t, digestID("w", ab), digestID("w", ab))
	assert.NotEqual(t, digestID("w", ab), digestID("v", ab))
	assert.NotEqual(t, digestID("w", ab), digestID("w", []store.PendingEvent{{Event: watch.Event{ID: "ab"}}}))
}

func TestRenewalIsDailyOrAtHalfLife(t *testing.T) {
	now := time.Now()
	assert.Equal(t, now.Add(24*time.Hour), nextRenewal(now, now.Add(7*24*time.Hour)))
	assert.Equal(t, now.Add(3*time.Hour), nextRenewal(now, now.Add(6*time.Hour)))
}
