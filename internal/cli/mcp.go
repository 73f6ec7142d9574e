package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/mcpfile"
	"github.com/belay/belay/internal/config/privatefile"
	"github.com/belay/belay/internal/localhost"
)

// mcpFlags holds the .mcp.json files that a command adds to its harness.
type mcpFlags struct {
	// paths are the values of --mcp-config.
	paths []string
	// approved is the workspace's own file, if the user has approved it.
	approved *mcpfile.File
	// offered is set once the workspace's own file has been considered.
	offered bool
}

func (f *mcpFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.paths, "mcp-config", nil, "use the MCP servers in this .mcp.json `FILE`; may be repeated")
}

// files reads the files that the flag names, or else returns the approved one.
func (f *mcpFlags) files() (files []mcpfile.File, err error) {
	if f.approved != nil {
		return []mcpfile.File{*f.approved}, nil
	}
	for _, path := range f.paths {
		file, err := mcpfile.Read(path)
		for _, server := range file.Servers {
			if err == nil {
				err = server.Err
			}
		}
		if err != nil {
			return nil, usage("--mcp-config: %w", err)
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

// abilitiesOf returns the abilities of one type in a definition, which may be nil.
func abilitiesOf[T harness.Ability](def *harness.Definition) (found []T) {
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

// addMCPServers adds the servers of --mcp-config to a request's harness. earlier
// is the request of the run that this one goes on from, or nil. Without the flag,
// the new run keeps the servers of the earlier one, even if its harness differs.
func (a *app) addMCPServers(r *belay.Request, flags *mcpFlags, earlier *belay.Request) error {
	files, err := flags.files()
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
	} else if earlier != nil && namesHarness && len(abilitiesOf[mcp.Config](r.Definition)) == 0 {
		for _, config := range abilitiesOf[mcp.Config](earlier.Definition) {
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
		a.inspectMCPServers(source.Definition, r.Definition != nil && onOwnWorker(*r))
		return nil
	}
	def, err := harnessOf(*source)
	if err != nil {
		return fmt.Errorf("MCP servers can be added only to a preset or a harness file: %w", err)
	}
	if def, err = def.Extend(harness.Definition{Abilities: added}); err != nil {
		return usageError{err}
	}
	if _, err := def.Describe(); err != nil {
		return usage("--mcp-config: %w", err)
	}
	r.Harness, r.Definition = "", &def
	a.inspectMCPServers(&def, onOwnWorker(*r))
	return nil
}

// inspectMCPServers notes which variables the servers of a definition read, so
// that the local host is given this command's values of them.
//
// If pin is set, it also binds each .mcp.json that a harness file names to its
// present content. Later runs in other sessions, such as forks, then start the
// same programs whatever the agent has done to the file.
func (a *app) inspectMCPServers(def *harness.Definition, pin bool) {
	if def == nil {
		return
	}
	noteVariables := func(server mcp.Server) {
		a.workerVariables = slices.AppendSeq(a.workerVariables, maps.Values(server.EnvFrom))
		a.workerVariables = slices.AppendSeq(a.workerVariables, maps.Values(server.HeadersFrom))
		a.workerVariables = append(a.workerVariables, server.TokenFrom)
	}
	for i, ability := range def.Abilities {
		switch ability := ability.(type) {
		case mcp.Tools:
			noteVariables(ability.Server)
		case mcp.Resources:
			noteVariables(ability.Server)
		case mcp.Config:
			digests := a.inspectMCPConfig(ability, def.Root)
			if pin {
				ability.Digests = digests
				def.Abilities[i] = ability
			}
		}
	}
}

// inspectMCPConfig notes the variables of a config's files, and returns a digest
// for each file. A file that cannot be read is left for the worker to report.
func (a *app) inspectMCPConfig(config mcp.Config, root string) map[string]string {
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
			a.workerVariables = append(a.workerVariables, server.Variables()...)
		}
	}
	return digests
}

// offerWorkspaceMCP has the flags use the workspace's own .mcp.json, if the user
// approves it. It does nothing if the run gets such a file in another way.
func (a *app) offerWorkspaceMCP(ctx context.Context, flags *runFlags) error {
	if flags.mcp.offered || len(flags.mcp.paths) > 0 {
		return nil
	}
	flags.mcp.offered = true
	request, err := a.request(flags)
	if err != nil || !onOwnWorker(request) {
		return err
	}
	def, err := harnessOf(request)
	if err != nil || !def.Grants.AllowsRequirement("mcp:mcp_config") {
		return err
	}
	if configs := abilitiesOf[mcp.Config](&def); len(configs) > 0 {
		a.noteEditedMCPFiles(configs, def.Root)
		return nil
	}
	flags.mcp.approved, err = a.approvedMCPFile(ctx, request.Workspace, !flags.json)
	return err
}

// noteEditedMCPFiles explains why an edit has no effect on a continued session.
func (a *app) noteEditedMCPFiles(configs []mcp.Config, root string) {
	for _, config := range configs {
		for _, name := range config.Files {
			file, err := mcpfile.Read(mcpfile.Resolve(root, name))
			if err == nil && file.Digest() != config.Digests[name] {
				a.screen.note("%s has changed, but this session keeps its earlier servers. To use the file as it is now, pass %s.",
					file.Path, shellWords("--mcp-config", file.Path))
			}
		}
	}
}

// approvedMCPFile returns a workspace's own .mcp.json if the user approves of its
// present content, and otherwise nil. The user is asked once for each content.
func (a *app) approvedMCPFile(ctx context.Context, workspace string, mayAsk bool) (*mcpfile.File, error) {
	file, err := mcpfile.Read(filepath.Join(workspace, mcpfile.Name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.screen.warn("the workspace's MCP servers are not used: %v", err)
	}
	if len(file.Servers) == 0 {
		return nil, nil
	}
	answerPath, err := mcpAnswerPath(workspace)
	if err != nil {
		return nil, err
	}
	yes, no := "yes "+file.Digest(), "no "+file.Digest()
	saved, _ := os.ReadFile(answerPath) // If there is no answer to read, the user is asked.
	answer := string(saved)
	if mayAsk && answer != yes && answer != no {
		approved, asked, err := a.confirm(ctx, a.describeMCPFile(file, answer != ""), "Use them in this workspace?")
		if err != nil {
			return nil, err
		}
		if asked {
			answer = no
			if approved {
				answer = yes
			}
			if err := privatefile.Write(answerPath, []byte(answer)); err != nil {
				return nil, fmt.Errorf("save your answer: %w", err)
			}
		}
	}
	if answer == yes {
		return &file, nil
	}
	a.screen.note("Not using the MCP servers in %s, which you have not approved. To use them, pass %s.", file.Path, shellWords("--mcp-config", file.Path))
	return nil, nil
}

// mcpAnswerPath returns the file that holds the user's answer for a workspace. It
// is in Belay's home, which an agent can neither read nor write.
func mcpAnswerPath(workspace string) (string, error) {
	home, err := localhost.Home()
	if err != nil {
		return "", err
	}
	workspace, err = filepath.Abs(workspace)
	return filepath.Join(home, "mcp", "approvals", fmt.Sprintf("%x", sha256.Sum256([]byte(workspace)))), err
}

// describeMCPFile shows all that decides what a file would start or contact. The
// values appear as they are written, with their variables unexpanded.
func (a *app) describeMCPFile(file mcpfile.File, changed bool) []string {
	heading := file.Path + " lists these MCP servers:"
	if changed {
		heading = file.Path + " has changed, and now lists these MCP servers:"
	}
	var body []string
	add := func(label, text string) {
		if text != "" {
			body = append(body, revealLine(fmt.Sprintf("  %-9s %s", label, text)))
		}
	}
	for _, server := range file.Servers {
		body = append(body, a.screen.paint(bold, server.ID))
		if server.Err != nil {
			add("unusable", server.Err.Error())
			continue
		}
		add("runs", shellWords(server.Command...))
		add("in", server.Dir)
		add("contacts", server.URL)
		for _, name := range slices.Sorted(maps.Keys(server.Env)) {
			add("sets", name+"="+server.Env[name])
		}
		for _, name := range slices.Sorted(maps.Keys(server.Headers)) {
			add("sends", name+": "+server.Headers[name])
		}
		add("reads", strings.Join(server.Variables(), ", "))
	}
	rows := []string{a.screen.paint(yellow, "? ") + a.screen.paint(bold, revealLine(heading))}
	rows = append(rows, indent(a.screen.paint(yellow, "│ "), body)...)
	return append(rows, "Programs run outside the sandbox, and servers get the variables that they read.")
}

// confirm shows some lines, and asks a question to which the answer is yes or no.
// If nobody is at a keyboard, it shows nothing and asked is false.
func (a *app) confirm(ctx context.Context, details []string, question string) (yes, asked bool, err error) {
	defer a.listen()()
	if a.keyboard == nil {
		return false, false, nil
	}
	interrupts, restore := a.signals.divert()
	defer restore()
	a.screen.print(details...)
	for {
		a.screen.print(a.screen.paint(bold, question) + " [y]es or [n]o")
		select {
		case typed, open := <-a.keyboard.entries:
			if !open || typed.end {
				return false, false, exitCancelled
			}
			switch fold(typed.text) {
			case "y", "yes":
				return true, true, nil
			case "n", "no":
				return false, true, nil
			}
		case <-interrupts:
			return false, false, exitCancelled
		case <-ctx.Done():
			return false, false, context.Cause(ctx)
		}
	}
}
