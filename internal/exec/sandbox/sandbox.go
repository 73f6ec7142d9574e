// Package sandbox confines shell commands with two Linux features. Landlock lets a
// thread give up access to files and ports. Namespaces give a process its own mounts,
// network and process IDs. The sandbox uses whichever of them the system has. A seccomp
// filter refuses the kinds of socket that neither of them covers.
//
// Confining a command takes these steps:
//
//  1. [Probe] returns a [Report] of the features that work on this system.
//  2. [Report.Plan] turns a [Policy], which says what the command may access, into a
//     [Plan] for enforcing it.
//  3. The caller starts a supervisor process in new namespaces, using [Plan.Isolate].
//  4. The supervisor starts the command with [Plan.Enter]. Only the thread that starts
//     the command is confined, and the command cannot trace the supervisor.
//  5. When the command has ended, the supervisor calls [Plan.RemoveGitRedirects].
package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/roots"
)

// Policy says what a command may access. The command can read every path that is not
// hidden. All paths in a Policy are absolute, and need not exist.
type Policy struct {
	// Workspace is writable, except for the hooks and settings of its git
	// repositories.
	Workspace string
	// ReadOnly makes all of the workspace read-only.
	ReadOnly bool
	Writable []string
	// Readable lists folders inside hidden ones that stay visible, and read-only.
	Readable []string
	// GitDirs lists git directories outside the workspace that are as writable as one inside it.
	GitDirs []string
	// Hidden paths can be neither read nor written. If a hidden path is inside a
	// writable one, or the other way round, the rule for the inner path wins.
	Hidden  []string
	Network bool
}

// writable returns the writable paths that exist, with their links resolved. It leaves
// out a path that is inside another writable path. Such a path is writable already, and
// a command could replace it with a link, which would make the link's target writable
// for the next command.
func (p Policy) writable() []string {
	var paths []string
	if !p.ReadOnly {
		paths = append([]string{p.Workspace}, p.GitDirs...)
	}
	outer := slices.Concat(paths, existing(paths), p.Writable)
	for _, path := range p.Writable {
		if !withinAny(filepath.Dir(path), outer) {
			paths = append(paths, path)
		}
	}
	return existing(paths)
}

// Plan describes how to enforce a [Policy] for one command on this system. Links in its
// paths have been resolved. A nil Plan confines nothing.
type Plan struct {
	System   Report   `json:"system"`
	Writable []string `json:"writable"`
	// Readable lists read-only paths that stay visible although they are inside a
	// hidden folder.
	Readable []string `json:"readable"`
	// Frozen lists paths that stay read-only although they are inside a writable
	// folder. The last part of such a path may be a link, in which case the link itself
	// is protected.
	Frozen []string `json:"frozen"`
	// Pinned lists folders that cannot be renamed or removed, so that a command cannot move
	// a frozen path away and put a modified copy in its place.
	Pinned  []string `json:"pinned"`
	Hidden  []string `json:"hidden"`
	Network bool     `json:"network"`
	// SharesLoopback says that the process which starts the supervisor is in a private
	// network, which the command gets in place of a new one; see [IsolateNetwork].
	SharesLoopback bool `json:"shares_loopback,omitempty"`

	// Repositories lists the git directories that [Plan.RemoveGitRedirects] checks.
	Repositories []string `json:"repositories"`
	opened       []repository
}

// Plan works out how to enforce a policy on this system. The result depends on which
// files exist now, so make a new plan for each command. Plan returns nil if the system
// has no sandbox.
func (r Report) Plan(policy Policy) *Plan {
	if !r.Available() {
		return nil
	}
	plan := &Plan{
		System:   r,
		Writable: policy.writable(),
		Hidden:   existing(policy.Hidden),
		Network:  policy.Network,
	}
	plan.Readable = slices.DeleteFunc(existing(append([]string{policy.Workspace}, policy.Readable...)),
		func(path string) bool { return !withinAny(path, plan.Hidden) || slices.Contains(plan.Writable, path) })
	if !r.Namespaces {
		return plan
	}
	for _, dir := range existing([]string{policy.Workspace}) {
		plan.protectGit(dir, false)
	}
	for _, dir := range existing(policy.GitDirs) {
		plan.protectGit(dir, true)
	}
	if r.Landlock < abiUnixSockets {
		plan.Hidden = append(plan.Hidden, slices.DeleteFunc(existing(hostSockets()),
			func(path string) bool { return withinAny(path, plan.Writable) })...)
	}
	return plan
}

// PrivateNetwork reports whether the command gets a network with nothing but loopback.
func (p *Plan) PrivateNetwork() bool { return p != nil && p.System.Namespaces && !p.Network }

// Freeze makes paths read-only, along with every link that leads to them.
func (p *Plan) Freeze(paths ...string) {
	p.freeze(paths, func(string) bool { return true })
}

// freeze pins the parents of each path for as long as they satisfy pins.
func (p *Plan) freeze(paths []string, pins func(dir string) bool) {
	for _, path := range paths {
		for _, step := range stepsTo(path) {
			if !withinAny(step, p.Writable) {
				continue
			}
			p.Frozen = append(p.Frozen, step)
			for dir := filepath.Dir(step); pins(dir) && withinAny(filepath.Dir(dir), p.Writable); dir = filepath.Dir(dir) {
				p.Pinned = append(p.Pinned, dir)
			}
		}
	}
	p.Frozen, p.Pinned = sortedSet(p.Frozen), sortedSet(p.Pinned)
}

// stepsTo returns the links that are followed on the way to a path, and the file or folder at
// its end. It returns no end if the path does not exist.
func stepsTo(path string) (steps []string) {
	const maxLinks = 40
	at, rest := "/", strings.Split(path, "/")
	for len(rest) > 0 && len(steps) < maxLinks {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		steps, rest = append(steps, next), append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			at = "/"
		}
	}
	return append(steps, existing([]string{at})...)
}

func sortedSet(paths []string) []string { return slices.Compact(slices.Sorted(slices.Values(paths))) }

// Exposed returns the policy's hidden paths that this system cannot hide. Without
// namespaces, a path inside a writable folder cannot be hidden, because Landlock has no
// way to exclude part of a folder that it allows.
func (r Report) Exposed(policy Policy) []string {
	if r.Namespaces {
		return nil
	}
	writable := policy.writable()
	return slices.DeleteFunc(existing(policy.Hidden), func(path string) bool { return !withinAny(path, writable) })
}

// existing returns the absolute paths that exist, with their links resolved. The result
// is sorted, so a folder comes before its contents.
func existing(paths []string) []string {
	var resolved []string
	for _, path := range paths {
		if target, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
			resolved = append(resolved, target)
		}
	}
	return sortedSet(resolved)
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return roots.Within(path, dir) })
}
