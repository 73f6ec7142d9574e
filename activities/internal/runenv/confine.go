package runenv

import (
	"cmp"
	"slices"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
)

// Confinement is a belay.Confinement that has been validated. A nil one allows everything.
type Confinement struct {
	Workspaces, Scripts []roots.Root
	Hidden              []string
	Sandbox             harness.Sandbox
	AllowNetwork        bool
	Policy              approvals.Rules
	Repositories        map[string]Repository
	CommandLimits       harness.CommandLimits
}

// sandboxLevels lists the levels, the weakest first.
var sandboxLevels = []harness.Sandbox{harness.SandboxOff, harness.SandboxBestEffort, harness.SandboxRequired}

// confine sets the sandbox and the network of a run's abilities to what the run has asked
// for, within what the operator allows.
func (w *Worker) confine(env *harness.Env, run store.Run, asked store.Spec) {
	c := w.Confinement
	if c == nil {
		env.Sandbox, env.AllowNetwork = cmp.Or(asked.Sandbox, harness.SandboxBestEffort), asked.AllowNetwork
		env.Writable, env.Hidden = asked.Writable, asked.Hidden
		return
	}
	env.Sandbox = sandboxLevels[max(slices.Index(sandboxLevels, asked.Sandbox), slices.Index(sandboxLevels, c.Sandbox))]
	env.AllowNetwork, env.Hidden = asked.AllowNetwork && c.AllowNetwork, slices.Concat(c.Hidden, asked.Hidden)
	env.Confined, env.CommandLimits = c.Sandbox != harness.SandboxOff, c.CommandLimits
	if _, held := w.HeldRoot(run); !held && env.Workspace != "" {
		// This worker only calls the run's models, so it needs no working sandbox.
		env.Sandbox = harness.SandboxBestEffort
	}
}

// refuseExcess fails a new run that asks for more than the operator allows. Otherwise the
// run would go ahead without it, and its user would not know why.
func (c *Confinement) refuseExcess(run store.Run, s Setup) error {
	if c == nil {
		return nil
	}
	// A child inherits its sandbox from a run that is already open, and follows the operator's
	// current settings as that run does.
	if run.Key.Depth() == 0 {
		if err := c.refuseWiderSandbox(s.Spec); err != nil {
			return err
		}
	}
	// Making a worktree runs git outside the sandbox, with settings that a tenant can write.
	if s.Spec.Worktree || s.Spec.OwnWorktree {
		return step.Invalid("a confined worker makes no worktrees: give the run a workspace of its own")
	}

	// The operator's own harnesses may name any script.
	asked := []harness.Model{{Name: s.Spec.Model}}
	if s.Spec.Manifest != nil {
		for _, role := range s.Definition.Models {
			asked = append(asked, role)
		}
	}
	return c.refuseScripts(run.Identity.Tenant, asked)
}

func (c *Confinement) refuseWiderSandbox(asked store.Spec) error {
	switch {
	case asked.AllowNetwork && !c.AllowNetwork:
		return step.Invalid("the workers' operator gives commands no network: start the run without asking for it")
	case asked.Sandbox == harness.SandboxOff && c.Sandbox != harness.SandboxOff:
		return step.Invalid("the workers' operator does not allow the sandbox to be turned off")
	case len(asked.Writable) > 0:
		return step.Invalid("the workers' operator lets commands write only to their workspace: start the run without --writable")
	}
	return nil
}

func (c *Confinement) refuseScripts(tenant string, models []harness.Model) error {
	for _, m := range models {
		path, isScript := providers.ScriptPath(m.Name)
		if isScript && !slices.ContainsFunc(c.Scripts, func(root roots.Root) bool { return root.Holds(tenant, path) }) {
			return step.Invalid("%s is not a file in the worker's script roots", path)
		}
		if err := c.refuseScripts(tenant, m.Fallback); err != nil {
			return err
		}
	}
	return nil
}
