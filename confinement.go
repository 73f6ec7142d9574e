package belay

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/belay/belay/activities"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/roots"
)

// Confinement is what a worker allows to clients that it does not trust with its
// machine. With the zero value, a run can have no workspace here, no script and no
// network. Give it to all the workers on a task queue, or to none.
//
// A confined worker runs only [WorkerOptions.Harnesses]: list any presets there.
type Confinement struct {
	// WorkspaceRoots are the folders of workspaces that this worker holds. A
	// run's tools go to a worker with the root that its workspace is in, so all
	// workers that name the same root must see the same files there.
	//
	// In a root that ends in {tenant}, such as /srv/work/{tenant}, a workspace is
	// a folder directly in its own tenant's, and commands cannot see the others.
	// Any other root is open to every tenant.
	WorkspaceRoots []string
	// ScriptRoots are the folders whose files a request may name as script/FILE.
	ScriptRoots []string
	// Hidden names more files and folders that commands may not read.
	Hidden []string

	// Sandbox is the least that commands get; a request can only raise it. The
	// default is [harness.SandboxBestEffort].
	Sandbox harness.Sandbox
	// AllowNetwork lets a request or an approval give commands the network.
	AllowNetwork bool
}

func (c *Confinement) settle() (_ *activities.Confinement, err error) {
	if c == nil {
		return nil, nil
	}
	settled := &activities.Confinement{Sandbox: cmp.Or(c.Sandbox, harness.SandboxBestEffort), AllowNetwork: c.AllowNetwork}
	if err := c.Sandbox.Validate(); err != nil {
		return nil, err
	}
	if settled.Workspaces, err = roots.Parse(c.WorkspaceRoots); err != nil {
		return nil, fmt.Errorf("workspace roots: %w", err)
	}
	if settled.Scripts, err = roots.Parse(c.ScriptRoots); err != nil {
		return nil, fmt.Errorf("script roots: %w", err)
	}
	for _, path := range c.Hidden {
		if path, err = filepath.Abs(path); err != nil {
			return nil, err
		}
		settled.Hidden = append(settled.Hidden, path)
	}
	for _, root := range settled.Workspaces {
		if root.PerTenant() && settled.Sandbox == harness.SandboxOff {
			return nil, errors.New("only the sandbox keeps a tenant's commands out of the other tenants' folders: turn it on, or use a root without {tenant}")
		} else if root.PerTenant() {
			settled.Hidden = append(settled.Hidden, root.Base())
		}
	}
	return settled, nil
}

// Validate returns the error that [NewWorker] would give for c.
func (c Confinement) Validate() error {
	_, err := c.settle()
	return err
}
