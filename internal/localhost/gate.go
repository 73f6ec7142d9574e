package localhost

import (
	"sync"
	"time"
)

// A Gate decides when a host may stop. It counts the activities that are executing, and
// once it has been shut it lets no new one start. Both happen under one lock, so an
// activity cannot start between the check that the host is idle and the decision to
// stop.
type Gate struct {
	mu        sync.Mutex
	executing int
	lastUsed  time.Time
	shut      chan struct{}
}

func newGate() *Gate { return &Gate{lastUsed: time.Now(), shut: make(chan struct{})} }

// Done returns a channel that is closed when the gate shuts. The host must then stop.
func (g *Gate) Done() <-chan struct{} { return g.shut }

// Enter reports whether an activity may start. If it returns true, the caller must call
// [Gate.Leave] when the activity ends.
func (g *Gate) Enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isShut() {
		return false
	}
	g.executing++
	return true
}

// Leave records that an activity has ended.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.executing--
}

// Use resets the idle time, because a client is using the host. It returns false if the
// gate is already shut.
func (g *Gate) Use() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastUsed = time.Now()
	return !g.isShut()
}

// ShutIfIdle shuts the gate if no activity is executing and [Gate.Use] has not been
// called for the given duration. It reports whether the gate is now shut.
func (g *Gate) ShutIfIdle(unused time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.isShut() && g.executing == 0 && time.Since(g.lastUsed) >= unused {
		close(g.shut)
	}
	return g.isShut()
}

// Shut shuts the gate even if activities are executing, and reports whether it was
// open.
func (g *Gate) Shut() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	open := !g.isShut()
	if open {
		close(g.shut)
	}
	return open
}

func (g *Gate) isShut() bool {
	select {
	case <-g.shut:
		return true
	default:
		return false
	}
}
