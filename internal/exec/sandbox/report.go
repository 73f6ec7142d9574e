package sandbox

import (
	"fmt"
	"strings"
	"sync"
)

// These are the versions of Landlock's interface (its ABI) that introduced each
// feature.
const (
	abiRename      = 2 // Earlier versions forbid moving a file to another folder.
	abiTruncate    = 3
	abiTCP         = 4
	abiIoctl       = 5
	abiScopes      = 6
	abiUnixSockets = 9
	abiUDP         = 10
)

// Report describes the sandbox features that work on a system.
type Report struct {
	// Landlock is the version of Landlock's interface, or zero if Landlock is missing
	// or too old.
	Landlock int `json:"landlock"`
	// Namespaces is true if user, mount, network and IPC namespaces work.
	Namespaces bool `json:"namespaces"`
	// PIDNamespace is true if a command can also have its own process IDs and /proc.
	PIDNamespace bool `json:"pid_namespace"`
	// Advice explains to the user why a feature is missing and how to enable it.
	Advice []string `json:"advice,omitempty"`
}

// Probe tests which sandbox features work on this system. The test runs once per
// process, and later calls return the same result.
func Probe() Report { return probed() }

var probed = sync.OnceValue(probe)

// Available reports whether commands can be confined at all.
func (r Report) Available() bool { return r.Landlock > 0 || r.Namespaces }

// Complete reports whether the system can enforce every restriction of the sandbox.
func (r Report) Complete() bool { return len(r.Gaps()) == 0 }

// Gaps says what a command can do here that a complete sandbox would prevent.
func (r Report) Gaps() []string {
	if !r.Available() {
		return []string{"do whatever you can"}
	}
	var gaps []string
	add := func(open bool, gap string) {
		if open {
			gaps = append(gaps, gap)
		}
	}
	noNamespaces := !r.Namespaces
	add(r.Landlock == 0, "open your devices")
	add(noNamespaces && r.Landlock < abiTCP, "use the network")
	add(noNamespaces && r.Landlock >= abiTCP && r.Landlock < abiUDP, "use UDP")
	add(noNamespaces && r.Landlock >= abiTCP, "connect to high ports of other hosts")
	add(noNamespaces && r.Landlock < abiUnixSockets, "connect to Unix sockets")
	add(noNamespaces, "change .git/hooks and .git/config")
	add(noNamespaces, "change file modes and times outside the workspace")
	add(noNamespaces && r.Landlock < abiTruncate, "empty files outside the workspace")
	add(!r.PIDNamespace && r.Landlock < abiScopes, "signal your other processes")
	return gaps
}

// String summarises in one line which restrictions are enforced and which are not.
func (r Report) String() string {
	if !r.Available() {
		return "no sandbox: commands can do whatever you can"
	}
	var features []string
	if r.Landlock > 0 {
		features = append(features, fmt.Sprintf("Landlock v%d", r.Landlock))
	}
	if r.Namespaces {
		features = append(features, "namespaces")
	}
	using := strings.Join(features, " and ")
	if r.Complete() {
		return "sandbox (" + using + "): writes confined, credentials hidden, no network unless granted"
	}
	return "partial sandbox (" + using + " only): writes confined and credentials hidden, but commands can still " +
		strings.Join(r.Gaps(), ", ")
}
