package providers

import (
	"fmt"
	"slices"
	"sync"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
)

// maxPooled bounds the providers that a [Pool] remembers.
const maxPooled = 256

// Pool gives each run providers with its own addresses and keys. Runs that have the same
// ones share a provider, and so share its connections and what it has learned about its
// server. A Pool is safe for concurrent use, and a nil Pool has no providers.
type Pool struct {
	rows   []registry.Row
	access func(registry.Row, environ.Run) keyring.Access

	mu   sync.Mutex
	made map[string]*Provider
}

// NewPool returns a pool of the providers in rows. It calls access whenever it is asked
// for a provider, so a key that changes takes effect at once.
func NewPool(rows []registry.Row, access func(registry.Row, environ.Run) keyring.Access) *Pool {
	return &Pool{rows: rows, access: access, made: map[string]*Provider{}}
}

// Get returns a run's provider of a name, or nil if the pool has none.
func (p *Pool) Get(name string, run environ.Run) *Provider {
	if p == nil {
		return nil
	}
	i := slices.IndexFunc(p.rows, func(row registry.Row) bool { return row.Name == name })
	if i < 0 {
		return nil
	}
	access := p.access(p.rows[i], run)
	id := fmt.Sprintf("%s %#v", name, access)

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.made[id] == nil {
		if len(p.made) >= maxPooled {
			clear(p.made)
		}
		p.made[id] = newProvider(p.rows[i], access)
	}
	return p.made[id]
}

// Set returns all of a run's providers.
func (p *Pool) Set(run environ.Run) (set Set) {
	for _, row := range p.rows {
		set = append(set, p.Get(row.Name, run))
	}
	return set
}
