package belay

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/files/clone"
)

// Confinement limits what untrusted clients can do with a worker's machine. With the
// zero value, a run on the worker can have no workspace, no scripted model and no
// network. Set it on all the workers of a task queue, or on none.
//
// A confined worker runs only [WorkerOptions.Harnesses], so list there any presets
// that it should run.
type Confinement struct {
	// WorkspaceRoots are the folders that contain this worker's workspaces. A run's
	// tool calls go to a worker that lists the root of the run's workspace, so all
	// workers that list the same root must see the same files in it.
	//
	// If a root ends in {tenant}, such as /srv/work/{tenant}, a workspace must be a
	// folder directly inside its own tenant's folder, and its commands cannot see the
	// folders of other tenants. Any other root is open to every tenant.
	WorkspaceRoots []string
	// Repositories are those that a run may have cloned, by name. They need a root that ends
	// in {tenant}. A clone is removed with the last run that has worked in it.
	Repositories map[string]Repository
	// ScriptRoots are the folders whose files a request may name as script/FILE.
	ScriptRoots []string
	// Hidden names more files and folders that commands may not read.
	Hidden []string

	// Sandbox is the weakest sandbox that commands may run in. A request can ask only
	// for a stricter one. The default is [harness.SandboxBestEffort].
	Sandbox harness.Sandbox
	// AllowNetwork lets a request or an approval give commands the network.
	AllowNetwork bool
	// CommandLimits end a command that uses too much, before the system ends the whole worker
	// with the commands of every other run. The default is no limit.
	CommandLimits harness.CommandLimits

	// Policy holds rules that ask about calls or deny them. They apply to the next call
	// of every run, whenever the run began. A rule cannot allow a call, so the policy
	// only ever narrows what a run's harness lets it do.
	Policy approvals.Rules
}

// parse validates c, and returns it in the form that the activities use, with absolute
// paths. It returns nil for a worker that is not confined.
func (c *Confinement) parse() (_ *activities.Confinement, err error) {
	if c == nil {
		return nil, nil
	}
	parsed := &activities.Confinement{
		Sandbox: cmp.Or(c.Sandbox, harness.SandboxBestEffort), AllowNetwork: c.AllowNetwork, Policy: slices.Clone(c.Policy),
		CommandLimits: c.CommandLimits, Repositories: map[string]activities.Repository{},
	}
	if c.CommandLimits.Memory < 0 || c.CommandLimits.Processes < 0 {
		return nil, fielderr.At(errors.New("a limit cannot be negative"), "command_limits")
	}
	for name, repository := range c.Repositories {
		var hidden []string
		parsed.Repositories[name], hidden, err = repository.parse()
		if err = cmp.Or(clone.CheckName(name), err); err != nil {
			return nil, fielderr.At(err, "repositories", name)
		}
		parsed.Hidden = append(parsed.Hidden, hidden...)
	}
	if err := c.Sandbox.Validate(); err != nil {
		return nil, err
	}
	if err := validateNarrowing(c.Policy); err != nil {
		return nil, fielderr.At(err, "policy")
	}
	if parsed.Workspaces, err = roots.Parse(c.WorkspaceRoots); err != nil {
		return nil, fmt.Errorf("workspace roots: %w", err)
	}
	if parsed.Scripts, err = roots.Parse(c.ScriptRoots); err != nil {
		return nil, fmt.Errorf("script roots: %w", err)
	}
	for _, path := range c.Hidden {
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
		parsed.Hidden = append(parsed.Hidden, path)
	}
	for _, root := range parsed.Workspaces {
		if root.PerTenant() && parsed.Sandbox == harness.SandboxOff {
			return nil, errors.New("only the sandbox keeps a tenant's commands out of the other tenants' folders: turn it on, or use a root without {tenant}")
		}
		if root.PerTenant() {
			parsed.Hidden = append(parsed.Hidden, root.Base())
		} else {
			parsed.Hidden = append(parsed.Hidden, root.Private())
		}
	}
	return parsed, nil
}

// validateNarrowing returns an error unless every rule is valid, and asks or denies.
func validateNarrowing(rules approvals.Rules) error {
	for i, rule := range rules {
		if rule.Action == approvals.Allow {
			return fielderr.At(errors.New("a worker's policy can only ask or deny: put rules that allow calls in a harness"), i, "action")
		}
	}
	return rules.Validate()
}

// Validate returns the error that [NewWorker] would give for c.
func (c Confinement) Validate() error {
	_, err := c.parse()
	return err
}
