package step

import (
	"context"
	"sync"
	"time"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

const cancelLookupTimeout = 5 * time.Second

// cancels knows which runs have been asked to cancel. It reads them from the store only while
// attempts keep asking, and with one query for all of a worker's attempts.
type cancels struct {
	store *store.Store

	mu         sync.Mutex
	cancelling map[runid.Key]bool
	readAt     time.Time
	reading    bool
}

// covers reports whether a run, or a run above it, was cancelling a moment ago. It never waits for
// the store, because an outage there must not hold up a heartbeat.
func (c *cancels) covers(ctx context.Context, key runid.Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reading && time.Since(c.readAt) >= quickHeartbeat/2 {
		c.reading, c.readAt = true, time.Now()
		go c.read(ctx)
	}
	for ; key != ""; key = key.Parent() {
		if c.cancelling[key] {
			return true
		}
	}
	return false
}

func (c *cancels) read(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cancelLookupTimeout)
	defer cancel()
	keys, _ := c.store.CancellingRuns(ctx) // Without the store, a cancel arrives with the next regular heartbeat.
	cancelling := map[runid.Key]bool{}
	for _, key := range keys {
		cancelling[key] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancelling, c.reading = cancelling, false
}
