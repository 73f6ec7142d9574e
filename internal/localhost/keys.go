package localhost

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/keyring"
)

// ErrOldHost means that the running host is from a release in which every run has the
// host's environment.
var ErrOldHost = errors.New(`the local host runs an older Belay, which cannot give a run its own environment: run "belay stop" (runs resume at the next start)`)

// rings maps each home that this process is the host of to the
// host's [keyring.Ring]. A program makes its host and its worker separately, and this is
// how the worker finds the ring.
var rings sync.Map

// Ring returns the credentials that commands have handed to the host of home. It returns
// nil unless that host runs in this process.
func Ring(home string) *keyring.Ring {
	found, _ := rings.Load(home)
	ring, _ := found.(*keyring.Ring)
	return ring
}

// HandKeys gives provider credentials to the running host, and reports whether the host
// lacked any of them. The host keeps them in memory until it exits.
func HandKeys(ctx context.Context, home string, credentials []keyring.Credential) (lacked bool, err error) {
	r, cred, err := find(home)
	if err != nil {
		return false, err
	}
	err = exchangeControl(ctx, r, cred, controlAddKeys, credentials, &lacked)
	return lacked, err
}

// HeldKeys returns all the provider credentials that the running host has.
func HeldKeys(ctx context.Context, home string) (held []keyring.Credential, err error) {
	r, cred, err := find(home)
	if err != nil {
		return nil, err
	}
	err = exchangeControl(ctx, r, cred, controlListKeys, nil, &held)
	return held, err
}

func (c *Claim) addKeys(w http.ResponseWriter, req *http.Request) {
	var credentials []keyring.Credential
	if json.NewDecoder(req.Body).Decode(&credentials) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(c.ring.Add(credentials)) // The client reports a lost answer.
}

func (c *Claim) listKeys(w http.ResponseWriter, _ *http.Request) {
	own := keyring.Credentials(Providers(c.home), environ.Of(nil))
	_ = json.NewEncoder(w).Encode(slices.Concat(c.ring.All(), own)) // The client reports a lost answer.
}
