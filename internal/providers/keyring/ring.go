// Package keyring decides which address and key a run uses for a model provider, on one
// machine.
//
// A key reaches the local host in one of two ways. A key that the user has saved with
// "belay login" is in a private file; see [Logins]. A key that the user has only
// exported is never written to disk. Each command hands its keys to the host, which holds
// them in a [Ring], and a run's environment records only the digest of its own key.
// [Keys.For] has the rules that choose among them.
package keyring

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/registry"
)

// maxCredentials bounds a [Ring]. It is large because a user may export a new short-lived
// token for every command, while a run that waits still needs an earlier one.
const maxCredentials = 4096

// Credential is the value of a provider's key variable, or of one of its header variables.
type Credential struct {
	Variable string `json:"variable"`
	Value    string `json:"value"`
	// Address is the server that the value was set for, as [Address] returns it.
	Address string `json:"address"`
}

func (c Credential) digest() string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(c.Variable+"="+c.Value)))
}

// Address returns the address that an environment gives a provider, in a form that can be
// compared.
func Address(row registry.Row, vars environ.Vars) string {
	for _, address := range []string{row.Settings.BaseURL, vars[row.URLVariable]} {
		if address = strings.TrimRight(strings.TrimSpace(address), "/"); address != "" {
			return address
		}
	}
	return row.URL
}

// Credentials returns the credentials that an environment has for the providers.
func Credentials(rows []registry.Row, vars environ.Vars) (found []Credential) {
	for _, row := range rows {
		for _, variable := range row.CredentialVariables() {
			c := Credential{Variable: variable, Value: strings.TrimSpace(vars[variable]), Address: Address(row, vars)}
			if c.Value != "" && !slices.Contains(found, c) {
				found = append(found, c)
			}
		}
	}
	return found
}

// Identify returns the value of [environ.Run.Keys] for a run that is given these
// credentials now.
func Identify(credentials []Credential) (ids []environ.KeyID) {
	for _, c := range credentials {
		ids = append(ids, environ.KeyID{Variable: c.Variable, Digest: c.digest(), Address: c.Address, Given: time.Now()})
	}
	return ids
}

// Variables returns the variables, other than credentials, that say how to reach the
// providers.
func Variables(rows []registry.Row) []string {
	names := slices.Clone(environ.ProxyNames)
	for _, row := range rows {
		if row.URLVariable != "" {
			names = append(names, row.URLVariable)
		}
	}
	return names
}

// Ring holds, in memory, the credentials that commands have handed to the local host. It
// is safe for concurrent use.
type Ring struct {
	mu sync.Mutex
	// held has the credential that was handed most recently at its end.
	held []Credential
}

// Add adds credentials, and reports whether the ring lacked any of them.
func (r *Ring) Add(credentials []Credential) (lacked bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range credentials {
		if i := slices.Index(r.held, c); i >= 0 {
			r.held = slices.Delete(r.held, i, i+1)
		} else {
			lacked = true
		}
		r.held = append(r.held, c)
	}
	r.held = slices.Delete(r.held, 0, max(0, len(r.held)-maxCredentials))
	return lacked
}

// All returns the credentials, the most recent last.
func (r *Ring) All() []Credential {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.held)
}
