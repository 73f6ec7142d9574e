package sandbox

import (
	"fmt"
	"strings"
	"sync"
)

// The versions of Landlock's interface that brought each feature.
const (
	abiRename      = 2 // before it, no file can be moved to another folder
	abiTruncate    = 3
	abiTCP         = 4
	abiIoctl       = 5
	abiScopes      = 6
	abiUnixSockets = 9
	abiUDP         = 10
)

// Report is what a system offers for confining commands.
type Report struct {
	// Landlock is the version of its interface, or zero if it is not usable.
	Landlock int `json:"landlock"`
	// Namespaces says that user, mount, network and IPC namespaces work.
	Namespaces bool `json:"namespaces"`
	// PIDNamespace says that a command can have its own processes and /proc too.
	PIDNamespace bool `json:"pid_namespace"`
	// Advice says why something is missing and how to get it.
	Advice []string `json:"advice,omitempty"`
}

// Probe tries out what this system offers, once in the life of the process.
func Probe() Report { return probed() }

var probed = sync.OnceValue(probe)

// Available reports whether commands can be confined at all.
func (r Report) Available() bool { return r.Landlock > 0 || r.Namespaces }

// Complete reports whether every promise of the sandbox is kept.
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
	bare := !r.Namespaces
	add(r.Landlock == 0, "open your devices")
	add(bare && r.Landlock < abiTCP, "use the network")
	add(bare && r.Landlock >= abiTCP && r.Landlock < abiUDP, "use UDP")
	add(bare && r.Landlock >= abiTCP, "connect to high ports of other hosts")
	add(bare && r.Landlock < abiUnixSockets, "connect to Unix sockets")
	add(bare, "change .git/hooks and .git/config")
	add(bare, "change file modes and times outside the workspace")
	add(bare && r.Landlock < abiTruncate, "empty files outside the workspace")
	add(!r.PIDNamespace && r.Landlock < abiScopes, "signal your other processes")
	return gaps
}

// String says in one line what is in force and what is not.
func (r Report) String() string {
	if !r.Available() {
		return "no sandbox: commands can do whatever you can"
	}
	var means []string
	if r.Landlock > 0 {
		means = append(means, fmt.Sprintf("Landlock v%d", r.Landlock))
	}
	if r.Namespaces {
		means = append(means, "namespaces")
	}
	using := strings.Join(means, " and ")
	if r.Complete() {
		return "sandbox (" + using + "): writes confined, credentials hidden, no network unless granted"
	}
	return "partial sandbox (" + using + " only): writes confined and credentials hidden, but commands can still " +
		strings.Join(r.Gaps(), ", ")
}
