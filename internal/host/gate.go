package host

import (
	"sync"
	"time"
)

// A Gate stands between a host and its work. It counts the activities that are
// executing and, once shut, admits no more, so that "stop if idle" cannot race
// with the start of one.
type Gate struct {
	mu        sync.Mutex
	executing int
	lastUsed  time.Time
	shut      chan struct{}
}

func newGate() *Gate { return &Gate{lastUsed: time.Now(), shut: make(chan struct{})} }

// Done is closed when the gate shuts: the host must then stop.
func (g *Gate) Done() <-chan struct{} { return g.shut }

// Enter admits an activity, unless the gate is shut. An activity that was
// admitted must [Gate.Leave].
func (g *Gate) Enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isShut() {
		return false
	}
	g.executing++
	return true
}

// Leave ends an activity.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.executing--
}

// Use notes that someone wants the host, and reports whether it is staying.
func (g *Gate) Use() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastUsed = time.Now()
	return !g.isShut()
}

// ShutIfIdle shuts the gate if no activity is executing and the last
// [Gate.Use] is at least unused ago. It reports whether the gate is shut.
func (g *Gate) ShutIfIdle(unused time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.isShut() && g.executing == 0 && time.Since(g.lastUsed) >= unused {
		close(g.shut)
	}
	return g.isShut()
}

// Shut shuts the gate whatever is executing, and reports whether it was open.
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
