package keyring

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/registry"
)

// Keys is every source of keys that a worker has.
type Keys struct {
	// Worker is the worker's own environment, and Started is when the worker read it.
	Worker  environ.Vars
	Started time.Time
	Logins  Logins
	// Handed is the content of the host's [Ring].
	Handed []Credential
}

// Access is all that one run uses to reach one provider.
type Access struct {
	// Vars holds the provider's address and credentials, and the proxy to use. For a
	// provider with a key_command, it also holds the toolchain variables.
	Vars environ.Vars
	// Login is the saved key, if that is to be used instead of the key's variable.
	Login string
	// LoginProblem says why the saved key, which would be used, cannot be read.
	LoginProblem string
	// KeyLost says that the run brought a key, and that the host no longer has it or any other.
	KeyLost bool
}

// For returns a run's access to a provider. The key is the first of these that exists:
//
//  1. The key of the command that started the run, unless the user has saved a key since
//     then. A run that brought no environment has the worker's key instead.
//  2. The saved key.
//  3. If the run brought no key: the worker's key, or else the latest that a command has
//     handed to the host. Either must have been set for the address that the run uses.
//
// So a run that brought a key never uses that of another terminal. If the host has
// restarted and lost the key, the run has none until a command hands it over again.
//
// A run that has neither a key nor an address for a hosted provider uses the worker's
// address together with the worker's key.
func (k Keys) For(row registry.Row, run environ.Run) Access {
	vars := run.Over(k.Worker)
	access := Access{Vars: vars.Only(append(Variables([]registry.Row{row}), row.CredentialVariables()...)...)}
	if row.Settings.KeyCommand != nil {
		maps.Copy(access.Vars, vars.Toolchain())
	}
	saved, err := k.Logins.read(row)
	own := keyID(run, row.KeyVariable, Address(row, vars))
	workerHasKey := strings.TrimSpace(k.Worker[row.KeyVariable]) != ""

	if own.Digest == "" && saved.Key == "" && workerHasKey && !row.Local && strings.TrimSpace(vars[row.URLVariable]) == "" {
		maps.Copy(access.Vars, k.Worker.Only(row.URLVariable))
	}
	address := Address(row, access.Vars)
	candidates := slices.Concat(k.Handed, Credentials([]registry.Row{row}, k.Worker))
	for _, variable := range row.CredentialVariables() {
		access.Vars[variable] = choose(candidates, variable, address, keyID(run, variable, address).Digest)
	}

	hasOwnKey := own.Digest != "" && access.Vars[row.KeyVariable] != "" || !run.Inherited && workerHasKey
	if !hasOwnKey || saved.Saved.After(cmp.Or(own.Given, k.Started)) {
		access.Login = saved.Key
		if err != nil {
			access.LoginProblem = err.Error()
		}
	}
	access.KeyLost = own.Digest != "" && !hasOwnKey && access.Login == ""
	return access
}

// keyID returns what a run recorded of its credential for a variable and an address, or
// the zero value if it brought none.
func keyID(run environ.Run, variable, address string) environ.KeyID {
	for _, id := range slices.Backward(run.Keys) {
		if id.Variable == variable && id.Address == address {
			return id
		}
	}
	return environ.KeyID{}
}

// choose returns the value of the last candidate for a variable and an address. If digest
// is set, only the credential with that digest will do.
func choose(candidates []Credential, variable, address, digest string) string {
	for _, c := range slices.Backward(candidates) {
		if c.Variable == variable && c.Address == address && (digest == "" || c.digest() == digest) {
			return c.Value
		}
	}
	return ""
}

// Replace gives a run new credentials in place of those that it has for the same
// variables and addresses. It returns the variables that had another value before.
func Replace(run *environ.Run, credentials []Credential) (changed []string) {
	for _, id := range Identify(credentials) {
		old := keyID(*run, id.Variable, id.Address)
		if old.Digest == id.Digest {
			continue
		}
		if old.Digest != "" {
			changed = append(changed, id.Variable)
		}
		run.Keys = append(slices.DeleteFunc(run.Keys, func(other environ.KeyID) bool { return other == old }), id)
	}
	return changed
}

// ForLost returns those of the offered credentials that could replace one that a run
// brought, and that is no longer held.
func ForLost(run environ.Run, offered, held []Credential) []Credential {
	return slices.DeleteFunc(slices.Clone(offered), func(c Credential) bool {
		id := keyID(run, c.Variable, c.Address)
		return id.Digest == "" || choose(held, id.Variable, id.Address, id.Digest) != ""
	})
}
