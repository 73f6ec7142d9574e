package activities

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/roots"
	"github.com/belay/belay/internal/store"
)

// Confinement is a checked belay.Confinement.
type Confinement struct {
	Workspaces, Scripts []roots.Root
	Hidden              []string
	Sandbox             harness.Sandbox
	AllowNetwork        bool
}

// sandboxLevels lists the levels, the weakest first.
var sandboxLevels = []harness.Sandbox{harness.SandboxOff, harness.SandboxBestEffort, harness.SandboxRequired}

// confine holds what a run asked for to what the operator allows.
func (o *op) confine(env *harness.Env, asked store.Spec) {
	c := o.config.Confinement
	if c == nil {
		env.Sandbox, env.AllowNetwork = cmp.Or(asked.Sandbox, harness.SandboxBestEffort), asked.AllowNetwork
		return
	}
	env.Sandbox = sandboxLevels[max(slices.Index(sandboxLevels, asked.Sandbox), slices.Index(sandboxLevels, c.Sandbox))]
	env.AllowNetwork, env.Hidden = asked.AllowNetwork && c.AllowNetwork, c.Hidden
	if _, held := o.heldRoot(o.run); !held && env.Workspace != "" {
		// It only calls the run's models, which needs no sandbox of this machine.
		env.Sandbox = harness.SandboxBestEffort
	}
}

// refuseExcess tells a new run that it asked for what it will not get.
func (c *Confinement) refuseExcess(run store.Run, s setup) error {
	if c == nil {
		return nil
	}
	if s.spec.AllowNetwork && !c.AllowNetwork {
		return invalid("the workers' operator gives commands no network: start the run without asking for it")
	}
	if s.spec.Sandbox == harness.SandboxOff && c.Sandbox != harness.SandboxOff {
		return invalid("the workers' operator does not allow the sandbox to be turned off")
	}

	// The operator's own harnesses may name any script.
	asked := []harness.Model{{Name: s.spec.Model}}
	if s.spec.Manifest != nil {
		for _, role := range s.def.Models {
			asked = append(asked, role)
		}
	}
	return c.refuseScripts(run.Identity.Tenant, asked)
}

func (c *Confinement) refuseScripts(tenant string, models []harness.Model) error {
	for _, m := range models {
		path, isScript := providers.ScriptPath(m.Name)
		if isScript && !slices.ContainsFunc(c.Scripts, func(root roots.Root) bool { return root.Holds(tenant, path) }) {
			return invalid("%s is not a file in the worker's script roots", path)
		}
		if err := c.refuseScripts(tenant, m.Fallback); err != nil {
			return err
		}
	}
	return nil
}

// Decide implements [approvals.Policy]. A command can ask for the network by
// itself, and the run's own user could otherwise approve that.
func (c *Confinement) Decide(_ context.Context, call approvals.Call) (approvals.Decision, error) {
	if call.Command != "" && len(call.Hosts) > 0 && !c.AllowNetwork {
		return approvals.Decision{Action: approvals.Deny, Reason: "the workers' operator gives commands no network"}, nil
	}
	return approvals.Decision{Action: approvals.Abstain}, nil
}
