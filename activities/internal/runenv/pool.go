package runenv

import (
	"io"
	"sync"
	"time"

	"go.uber.org/zap"
)

// idleLife is how long a worker keeps a value that no run or session is using. The
// worker cannot wait for the run to end: the run may be waiting for a week, or may
// finish on another worker.
const idleLife = 5 * time.Minute

// pool shares one open value among all the users of a key, and closes the value when
// it has been unused for idleLife.
type pool[K comparable, V io.Closer] struct {
	logger  *zap.Logger
	mu      sync.Mutex
	entries map[K]*pooled[V]
}

type pooled[V io.Closer] struct {
	created time.Time
	// users, idle and dropped are guarded by the pool's lock.
	users   int
	idle    *time.Timer
	dropped bool

	// mu is held while the value is being opened, so that it is opened only once.
	mu    sync.Mutex
	open  bool
	value V
}

func newPool[K comparable, V io.Closer](logger *zap.Logger) *pool[K, V] {
	return &pool[K, V]{logger: logger, entries: map[K]*pooled[V]{}}
}

// get returns the value for a key, opening it if necessary. The value stays open
// until the caller calls release, which it must do even if get returns an error.
func (p *pool[K, V]) get(key K, open func() (V, error)) (_ V, release func(), err error) {
	p.mu.Lock()
	entry := p.entries[key]
	if entry == nil {
		entry = &pooled[V]{created: time.Now(), idle: time.AfterFunc(idleLife, func() { p.drop(key) })}
		p.entries[key] = entry
	}
	entry.users++
	entry.idle.Stop()
	p.mu.Unlock()
	release = func() { p.leave(entry, func() { entry.users-- }) }

	entry.mu.Lock()
	defer entry.mu.Unlock()
	if !entry.open {
		entry.value, err = open()
		entry.open = err == nil
	}
	return entry.value, release, err
}

// drop closes the value for a key as soon as nobody is using it.
func (p *pool[K, V]) drop(key K) {
	p.mu.Lock()
	entry := p.entries[key]
	delete(p.entries, key)
	p.mu.Unlock()
	if entry != nil {
		p.leave(entry, func() { entry.dropped = true })
	}
}

// keys returns the key of each value, with the time at which it was first asked for.
func (p *pool[K, V]) keys() map[K]time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	keys := make(map[K]time.Time, len(p.entries))
	for key, entry := range p.entries {
		keys[key] = entry.created
	}
	return keys
}

// leave applies a change to an entry under the pool's lock. If the entry then has no
// users, leave closes it if it was dropped, and otherwise starts its idle timer.
func (p *pool[K, V]) leave(entry *pooled[V], change func()) {
	p.mu.Lock()
	change()
	last := entry.users == 0 && entry.dropped
	if entry.dropped {
		entry.idle.Stop()
	} else if entry.users == 0 {
		entry.idle.Reset(idleLife)
	}
	p.mu.Unlock()

	if last && entry.open {
		if err := entry.value.Close(); err != nil {
			p.logger.Warn("an ability's clean-up failed", zap.Error(err))
		}
	}
}

// close drops every entry.
func (p *pool[K, V]) close() {
	p.mu.Lock()
	entries := p.entries
	p.entries = map[K]*pooled[V]{}
	p.mu.Unlock()
	for _, entry := range entries {
		p.leave(entry, func() { entry.dropped = true })
	}
}
