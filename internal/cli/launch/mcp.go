package launch

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/config/mcpfile"
	"github.com/belay/belay/internal/localhost"
)

// MCPFiles holds the .mcp.json files that a command adds to its harness.
type MCPFiles struct {
	// Paths are the values of --mcp-config.
	Paths []string
	// Approved is the workspace's own file, if the user has approved it.
	Approved *mcpfile.File
	// offered is set once the workspace's own file has been considered.
	offered bool
}

// Read reads the files that --mcp-config names, or else returns the approved file.
func (f *MCPFiles) Read() (files []mcpfile.File, err error) {
	if f.Approved != nil {
		return []mcpfile.File{*f.Approved}, nil
	}
	for _, path := range f.Paths {
		// The error must not repeat inline JSON, which may hold keys.
		if strings.HasPrefix(strings.TrimSpace(path), "{") {
			return nil, exit.Usagef("--mcp-config takes the path of a file: save the JSON in one")
		}
		file, err := mcpfile.Read(path)
		// The worker leaves out an unusable server with a warning, so the file is refused
		// only if it has no other.
		usable := slices.ContainsFunc(file.Servers, func(s mcpfile.Server) bool { return s.Err == nil })
		if err == nil && len(file.Servers) > 0 && !usable {
			err = file.Servers[0].Err
		}
		if err != nil {
			return nil, exit.Usagef("--mcp-config: %w", err)
		}
		files = append(files, file)
	}
	return files, nil
}

// configOf returns an ability that is bound to the present content of the files.
func configOf(files []mcpfile.File) (mcp.Config, error) {
	config := mcp.Config{Digests: map[string]string{}}
	for _, file := range files {
		path, err := filepath.Abs(file.Path)
		if err != nil {
			return config, err
		}
		config.Files = append(config.Files, path)
		config.Digests[path] = file.Digest()
	}
	return config, nil
}

// AbilitiesOf returns the abilities of one type in a definition, which may be nil.
func AbilitiesOf[T harness.Ability](def *harness.Definition) (found []T) {
	if def == nil {
		return nil
	}
	for _, ability := range def.Abilities {
		if match, ok := ability.(T); ok {
			found = append(found, match)
		}
	}
	return found
}

// AddMCPServers adds the servers of --mcp-config to a request's harness. earlier
// is the request of the run that this one goes on from, or nil. Without the flag,
// the new run keeps the servers of the earlier one, even if its harness differs.
func AddMCPServers(a *app.App, r *belay.Request, flags *MCPFiles, earlier *belay.Request) error {
	files, err := flags.Read()
	if err != nil {
		return err
	}
	var added []harness.Ability
	namesHarness := r.Harness != "" || r.Definition != nil
	if len(files) > 0 {
		config, err := configOf(files)
		if err != nil {
			return err
		}
		added = append(added, config)
	} else if earlier != nil && namesHarness && len(AbilitiesOf[mcp.Config](r.Definition)) == 0 {
		for _, config := range AbilitiesOf[mcp.Config](earlier.Definition) {
			// A relative path is from a harness file, and goes with that harness.
			if filepath.IsAbs(config.Files[0]) {
				added = append(added, config)
			}
		}
	}

	source := r
	if earlier != nil && !namesHarness {
		source = earlier
	}
	if len(added) == 0 {
		inspectMCPServers(a, source.Definition, r.Definition != nil && OnOwnWorker(*r))
		return nil
	}
	def, err := HarnessOf(*source)
	if err != nil {
		return fmt.Errorf("MCP servers can be added only to a preset or a harness file: %w", err)
	}
	if def, err = def.Extend(harness.Definition{Abilities: added}); err != nil {
		return exit.Usage(err)
	}
	if _, err := def.Describe(); err != nil {
		return exit.Usagef("--mcp-config: %w", err)
	}
	r.Harness, r.Definition = "", &def
	inspectMCPServers(a, &def, OnOwnWorker(*r))
	return nil
}

// inspectMCPServers notes which variables the servers of a definition read, so
// that the local host is given this command's values of them.
//
// If pin is set, it also binds each .mcp.json that a harness file names to its
// present content. Later runs in other sessions, such as forks, then start the
// same programs whatever the agent has done to the file.
func inspectMCPServers(a *app.App, def *harness.Definition, pin bool) {
	if def == nil {
		return
	}
	noteVariables := func(server mcp.Server) {
		a.WorkerVariables = slices.AppendSeq(a.WorkerVariables, maps.Values(server.EnvFrom))
		a.WorkerVariables = slices.AppendSeq(a.WorkerVariables, maps.Values(server.HeadersFrom))
		a.WorkerVariables = append(a.WorkerVariables, server.TokenFrom)
	}
	for i, ability := range def.Abilities {
		switch ability := ability.(type) {
		case mcp.Tools:
			noteVariables(ability.Server)
		case mcp.Resources:
			noteVariables(ability.Server)
		case mcp.Config:
			digests := inspectMCPConfig(a, ability, def.Root)
			if pin {
				ability.Digests = digests
				def.Abilities[i] = ability
			}
		}
	}
}

// inspectMCPConfig notes the variables of a config's files, and returns a digest
// for each file. A file that cannot be read is left for the worker to report.
func inspectMCPConfig(a *app.App, config mcp.Config, root string) map[string]string {
	home, _ := localhost.Home() // Without a home there are no saved copies.
	digests := map[string]string{}
	maps.Copy(digests, config.Digests)
	for _, name := range config.Files {
		file, err := mcpfile.ReadVersion(home, mcpfile.Resolve(root, name), digests[name])
		if err != nil {
			continue
		}
		digests[name] = file.Digest()
		for _, server := range file.Servers {
			a.WorkerVariables = append(a.WorkerVariables, server.Variables()...)
		}
	}
	return digests
}
