// Package providers turns the rows of package registry into working model
// providers. It also answers the questions that span providers: which models there
// are, what they cost, and which to use when none is named.
package providers

import (
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/endpoint"
)

// Set holds providers, in the order of their rows.
type Set []*Provider

// New returns the built-in providers and the given endpoints, with their addresses
// and keys taken from the environment. It contacts no server, and fails only if an
// endpoint's settings are invalid. A provider reports a missing key when it is used.
func New(endpoints map[string]endpoint.Config) (Set, error) { return WithLogins(endpoints, "") }

// WithLogins is like [New], but a provider whose key is not in the environment uses the
// key that the user has saved.
func WithLogins(endpoints map[string]endpoint.Config, logins keyring.Logins) (Set, error) {
	rows, err := registry.With(endpoints)
	return newSet(rows, logins), err
}

// FromEnv returns the built-in providers by name.
func FromEnv() map[string]model.Provider { return newSet(registry.Builtin(), "").ByName() }

func newSet(rows []registry.Row, logins keyring.Logins) Set {
	keys := keyring.Keys{Worker: environ.Of(nil), Started: time.Now(), Logins: logins}
	set := make(Set, len(rows))
	for i, row := range rows {
		set[i] = newProvider(row, keys.For(row, environ.Run{}))
	}
	return set
}

// ByName returns the providers in a new map.
func (s Set) ByName() map[string]model.Provider {
	byName := make(map[string]model.Provider, len(s))
	for _, p := range s {
		byName[p.Name] = p
	}
	return byName
}

// Rows returns the providers' descriptions.
func (s Set) Rows() []registry.Row {
	rows := make([]registry.Row, len(s))
	for i, p := range s {
		rows[i] = p.Row
	}
	return rows
}

// Get returns the provider with a name, or an error that suggests another name.
func (s Set) Get(name string) (*Provider, error) {
	names := registry.Names(s.Rows())
	i := slices.Index(names, name)
	if i < 0 {
		return nil, fmt.Errorf("there is no provider %q: %s", name, suggest.For(name, names))
	}
	return s[i], nil
}

// Price returns the price of the model PROVIDER/NAME, or nil if it is unknown.
func (s Set) Price(name string) *budgets.Price {
	provider, rest, _ := Split(name)
	i := slices.IndexFunc(s, func(p *Provider) bool { return p.Name == provider })
	if i < 0 {
		return nil
	}
	return s[i].price(rest)
}
