package environ

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/config/secret"
)

// Run is the environment that a run brought with it. The zero value is that of a run that
// brought none, and so uses its worker's.
type Run struct {
	// Inherited is set if the run has the environment of the command that started it.
	// It then gets none of its worker's toolchain variables.
	Inherited bool `json:"inherited,omitempty"`
	// Vars holds the values that replace the worker's.
	Vars Vars `json:"vars,omitempty"`
	// Unset names the variables that the run reads and that the command lacked. The
	// run must not get the worker's values, which may come from another terminal.
	Unset []string `json:"unset,omitempty"`
	// Passed lists the variables that the user gave to the run's programs. An entry is
	// NAME=VALUE if a later run may reuse the value, and otherwise NAME.
	Passed []string `json:"passed,omitempty"`
	// Keys identifies the run's credentials for model providers.
	Keys []KeyID `json:"keys,omitempty"`
}

// KeyID identifies a credential without revealing it.
type KeyID struct {
	Variable string `json:"variable"`
	Digest   string `json:"digest"`
	// Address is the server that the credential is for.
	Address string `json:"address"`
	// Given is when the run was given the credential.
	Given time.Time `json:"given"`
}

// Inherit returns the environment of a run that a command starts. The run keeps the
// command's toolchain variables, and those that have one of the names.
func Inherit(command Vars, names []string) Run {
	run := Run{Inherited: true, Vars: command.Toolchain()}
	maps.Copy(run.Vars, command.Only(names...))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if _, isSet := command[name]; !isSet && name != "" {
			run.Unset = append(run.Unset, name)
		}
	}
	return run
}

var validName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// CheckPassed reports an entry that is neither NAME nor NAME=VALUE, or whose name matches
// one of the withheld patterns. The error quotes no value, and no malformed name, which
// may be a secret that was pasted by mistake.
func CheckPassed(entries, withheld []string) error {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case !validName.MatchString(name):
			return errors.New("write NAME or NAME=VALUE, with only letters, digits and underscores in the name")
		case strings.ContainsRune(value, 0):
			return fmt.Errorf("the value of %s holds a NUL byte", name)
		case Matches(withheld, name):
			return fmt.Errorf("commands never get %s: to set it for Belay itself, export it", name)
		}
	}
	return nil
}

// Merge returns the entries of both lists, in which an entry of later replaces any
// earlier one of the same name.
func Merge(earlier, later []string) (merged []string) {
	for _, entry := range slices.Concat(earlier, later) {
		merged = slices.DeleteFunc(merged, func(other string) bool { return nameOf(other) == nameOf(entry) })
		merged = append(merged, entry)
	}
	return merged
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

// Pass gives variables to the run's programs. An entry is NAME=VALUE, or NAME for the
// value that the command has.
func (r *Run) Pass(entries []string, command Vars) error {
	if r.Vars == nil {
		r.Vars = Vars{}
	}
	for _, entry := range Merge(nil, entries) {
		name, value, hasValue := strings.Cut(entry, "=")
		if !hasValue {
			if value, hasValue = command[name]; !hasValue {
				return fmt.Errorf("%s is not set: export it, or give its value as %[1]s=VALUE", name)
			}
		}
		if len(secret.In(name, value)) > 0 {
			entry = name
		}
		r.Vars[name], r.Passed = value, append(r.Passed, entry)
	}
	return nil
}

// PassedNames returns the names in [Run.Passed].
func (r Run) PassedNames() (names []string) {
	for _, entry := range r.Passed {
		names = append(names, nameOf(entry))
	}
	return names
}

// Over returns the variables that the run has on a worker with the given ones.
func (r Run) Over(worker Vars) Vars {
	vars := Vars{}
	maps.Copy(vars, worker)
	if r.Inherited {
		for name := range worker.Toolchain() {
			delete(vars, name)
		}
	}
	for _, name := range r.Unset {
		delete(vars, name)
	}
	maps.Copy(vars, r.Vars)
	return vars
}
