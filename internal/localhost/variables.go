package localhost

import (
	"os"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/registry"
)

// hashEnvironment returns a fingerprint of every variable that has a value.
func hashEnvironment(token string, entries []string) fingerprint {
	f := fingerprint{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		f[name] = sign(token, entry)
		if value == "" {
			delete(f, name)
		}
	}
	return f
}

// DifferingVariables returns those of the named variables that have other values in this
// process than in the running host of home.
func DifferingVariables(home string, names []string) (differing []string) {
	r, cred, err := find(home)
	if err != nil {
		return nil
	}
	own := hashEnvironment(cred.Token, os.Environ())
	for _, name := range names {
		if own[name] != r.Environment[name] && !slices.Contains(differing, name) {
			differing = append(differing, name)
		}
	}
	return differing
}

// keysAtRisk returns the credentials that replacing a host would take from its runs, if the
// new host had the given environment. Only an older host cannot pass its keys on.
func (r record) keysAtRisk(providers []registry.Row, env environ.Vars) (names []string) {
	for _, p := range providers {
		for _, name := range p.CredentialVariables() {
			if !r.HoldsKeys && r.Environment[name] != "" && env[name] == "" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}
