// Package sandbox confines commands with Landlock and Linux namespaces.
//
// [Probe] finds out what the system offers, and [Report.Plan] fits a [Policy]
// to it. A process that was started with [Plan.Isolate] then starts the command
// inside [Plan.Enter]. That process stays outside the command's reach, so it
// can supervise it.
package sandbox

import (
	"path/filepath"
	"slices"
	"strings"
)

// Policy says what a command may touch. It can read whatever is not hidden. Its
// paths are absolute, and need not exist.
type Policy struct {
	// Workspace is writable, except for the hooks and settings of its git
	// repositories.
	Workspace string
	// ReadOnly makes all of the workspace read-only.
	ReadOnly bool
	Writable []string
	// Hidden paths can be neither read nor written. Of a hidden and a writable
	// path that lie one inside the other, the inner one wins.
	Hidden  []string
	Network bool
}

// writable resolves the writable paths. One inside another adds nothing, and a
// command could make it a link to anywhere, so it is left out.
func (p Policy) writable() []string {
	var paths []string
	if !p.ReadOnly {
		paths = append(paths, p.Workspace)
	}
	outer := slices.Concat(paths, existing(paths), p.Writable)
	for _, path := range p.Writable {
		if !withinAny(filepath.Dir(path), outer) {
			paths = append(paths, path)
		}
	}
	return existing(paths)
}

// Plan is a [Policy] worked out for one command on this system. Its paths hold
// no links. A nil Plan confines nothing.
type Plan struct {
	System   Report   `json:"system"`
	Writable []string `json:"writable"`
	// Readable stays visible inside a hidden folder.
	Readable []string `json:"readable"`
	// Frozen stays read-only inside a writable folder. It may end in a link.
	Frozen  []string `json:"frozen"`
	Hidden  []string `json:"hidden"`
	Network bool     `json:"network"`

	// Repositories are git's folders that [Plan.Sweep] looks after.
	Repositories []string `json:"repositories"`
	held         []repository
}

// Plan fits a policy to the system, as its files are now. It returns nil if the
// system has no sandbox.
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
	workspace := existing([]string{policy.Workspace})
	if policy.ReadOnly {
		plan.Readable = slices.DeleteFunc(slices.Clone(workspace), func(path string) bool { return !withinAny(path, plan.Hidden) })
	}
	if !r.Namespaces {
		return plan
	}
	for _, dir := range workspace {
		controls, repositories := findGitControls(dir)
		controls = append(controls, existing(controls)...) // both a link and its target
		slices.Sort(controls)
		readOnly := func(path string) bool { return !withinAny(path, plan.Writable) }
		plan.Frozen, plan.Repositories = slices.DeleteFunc(slices.Compact(controls), readOnly), slices.DeleteFunc(repositories, readOnly)
	}
	if r.Landlock < abiUnixSockets {
		plan.Hidden = append(plan.Hidden, slices.DeleteFunc(existing(hostSockets()),
			func(path string) bool { return withinAny(path, plan.Writable) })...)
	}
	return plan
}

// Exposed returns the hidden paths that the system cannot hide: Landlock alone
// cannot take anything out of a folder that it grants.
func (r Report) Exposed(policy Policy) []string {
	if r.Namespaces {
		return nil
	}
	writable := policy.writable()
	return slices.DeleteFunc(existing(policy.Hidden), func(path string) bool { return !withinAny(path, writable) })
}

// existing resolves the paths that exist, and sorts folders before their contents.
func existing(paths []string) []string {
	var resolved []string
	for _, path := range paths {
		if target, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
			resolved = append(resolved, target)
		}
	}
	slices.Sort(resolved)
	return slices.Compact(resolved)
}

// within reports whether path is dir or lies inside it.
func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(path, dir) })
}
