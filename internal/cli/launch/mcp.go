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
	"github.com/belay/belay/internal/config/anchor"
	"github.com/belay/belay/internal/config/mcpfile"
	"github.com/belay/belay/internal/localhost"
)

// MCPFiles holds the .mcp.json files that a command adds to its harness.
type MCPFiles struct {
	// Paths are the values of --mcp-config.
	Paths []string
	// Approved is the workspace's own file, if the user has approved it.
	Approved *mcpfile.File
	// Editor lists the servers that the user's editor has named, if there are any.
	Editor *mcpfile.File
	// offered is set once the workspace's own file has been considered.
	offered bool
}

// Read returns the editor's file, and either the approved file or those that --mcp-config names.
func (f *MCPFiles) Read() (files []mcpfile.File, err error) {
	if f.Editor != nil {
		files = append(files, *f.Editor)
	}
	if f.Approved != nil {
		return append(files, *f.Approved), nil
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

// mcpConfigGrant is the grant that lets a harness use the servers of added files.
const mcpConfigGrant = "mcp:mcp_config"

// AddEditorServers adds the servers that an editor has named, given as the content of a .mcp.json
// file. The user has set them up in the editor, so they need no approval.
func AddEditorServers(a *app.App, flags *Options, content []byte) error {
	request, err := Request(a, flags)
	if err != nil {
		return err
	}
	if def, err := HarnessOf(request); err != nil || !OnOwnWorker(request) || !def.Grants.AllowsRequirement(mcpConfigGrant) {
		a.Screen.Warn("the editor's MCP servers are not used: that needs the local host, and a harness that grants %s", mcpConfigGrant)
		return nil
	}
	home, err := localhost.Home()
	if err != nil {
		return err
	}
	// The path is only a name. The worker finds the private copy by its digest.
	file, err := mcpfile.Parse(filepath.Join(home, "mcp", "editor.json"), content)
	if err != nil {
		return exit.Usagef("the editor's MCP servers: %w", err)
	}
	flags.MCP.Editor = &file
	return file.Keep(home)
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
func AddMCPServers(r *belay.Request, flags *MCPFiles, earlier *belay.Request) error {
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
		pinMCPFiles(r)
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
	pinMCPFiles(r)
	return nil
}

// pinMCPFiles binds each .mcp.json that a harness file names to its present content.
// Later runs in other sessions, such as forks, then start the same programs whatever
// the agent has done to the file.
func pinMCPFiles(r *belay.Request) {
	if r.Definition == nil || !OnOwnWorker(*r) {
		return
	}
	for i, ability := range r.Definition.Abilities {
		if config, ok := ability.(mcp.Config); ok {
			config.Digests = digestsOf(config, r.Definition.Root)
			r.Definition.Abilities[i] = config
		}
	}
}

// digestsOf returns a digest for each of a config's files. A file that cannot be read is
// left for the worker to report.
func digestsOf(config mcp.Config, root string) map[string]string {
	home, _ := localhost.Home() // Without a home there are no saved copies.
	digests := map[string]string{}
	maps.Copy(digests, config.Digests)
	for _, name := range config.Files {
		file, err := mcpfile.ReadVersion(home, anchor.Path(root, name), digests[name])
		if err == nil {
			digests[name] = file.Digest()
		}
	}
	return digests
}
