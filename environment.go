package belay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/internal/config/anchor"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/config/mcpfile"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/presets"
)

// newEnvironment returns the environment that a new run brings with it. It also hands the
// local host the run's provider keys, which are not saved with the rest.
func (c *Client) newEnvironment(ctx context.Context, req Request, n store.NewRun) (run environ.Run, err error) {
	if n.ForkOf != "" {
		earlier, err := c.environments.Get(string(n.ForkOf))
		if err != nil {
			return run, err
		}
		req.Env = environ.Merge(earlier.Passed, req.Env)
	}
	if req.Environ == nil && len(req.Env) == 0 {
		return run, nil
	}
	if c.environments == "" {
		if len(req.Env) > 0 {
			return run, invalid("a cluster's workers take no variables from a client: set them on the workers, and name them under env in the harness")
		}
		return run, nil
	}
	command, rows := environ.Of(req.Environ), registry.Builtin()
	if c.home != "" {
		rows = localhost.Providers(c.home)
	}
	var credentials []keyring.Credential
	if req.Environ != nil {
		credentials = keyring.Credentials(rows, command)
		run = environ.Inherit(command, slices.Concat(keyring.Variables(rows), sandbox.CredentialVariables, c.variablesOf(n.Spec)))
		run.Keys = keyring.Identify(credentials)
	}
	if err := checkEnv(req.Env, rows); err != nil {
		return run, invalid("%w", err)
	}
	if err := run.Pass(req.Env, command); err != nil {
		return run, invalid("env: %w", err)
	}
	if c.home == "" {
		return run, nil
	}
	if _, err = localhost.HandKeys(ctx, c.home, credentials); errors.Is(err, localhost.ErrOldHost) {
		return run, err
	}
	// Any other error means that the host is down. The run then gets its keys from the
	// next host's own environment, or from the next command that has them.
	return run, nil
}

func checkEnv(entries []string, rows []registry.Row) error {
	if err := environ.CheckPassed(entries, slices.Concat(environ.OwnSettings, registry.SecretVariables(rows))); err != nil {
		return fmt.Errorf("env: %w", err)
	}
	return nil
}

// saveEnvironment saves the environment of a run that is stored and has not been
// launched. If an earlier start created the run, the run keeps that start's environment.
func (c *Client) saveEnvironment(key runid.Key, run environ.Run, created bool) error {
	if !created {
		if earlier, err := c.environments.Get(string(key)); err != nil || earlier.Inherited || earlier.Passed != nil {
			return err
		}
	}
	return c.environments.Put(string(key), run)
}

// variablesOf returns the variables that the abilities of a run's harness ask for by
// name. A client cannot know those of a harness that only the worker has.
func (c *Client) variablesOf(spec store.Spec) (names []string) {
	if spec.Manifest == nil {
		return nil
	}
	def, _ := presets.Catalog().Parse(spec.Harness, spec.Manifest) // The worker reports a mistake in it.
	ofServer := func(s mcp.Server) []string {
		return slices.Concat(slices.Collect(maps.Values(s.EnvFrom)), slices.Collect(maps.Values(s.HeadersFrom)), []string{s.TokenFrom})
	}
	for _, ability := range def.Abilities {
		switch ability := ability.(type) {
		case workspace.Workspace:
			names = append(names, ability.Env...)
		case mcp.Tools:
			names = append(names, ofServer(ability.Server)...)
		case mcp.Resources:
			names = append(names, ofServer(ability.Server)...)
		case mcp.Config:
			for _, name := range ability.Files {
				// The worker reports a file that cannot be read.
				file, _ := mcpfile.ReadVersion(c.home, anchor.Path(spec.Root, name), ability.Digests[name])
				for _, server := range file.Servers {
					names = append(names, server.Variables()...)
				}
			}
		}
	}
	return names
}
