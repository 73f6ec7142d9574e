package launch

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

	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/config/anchor"
	"github.com/belay/belay/internal/config/mcpfile"
	"github.com/belay/belay/internal/config/privatefile"
	"github.com/belay/belay/internal/localhost"
)

// offerWorkspaceMCP adds the workspace's own .mcp.json to the flags, if the user approves
// it. It does nothing if the run already has such a file.
func offerWorkspaceMCP(ctx context.Context, a *app.App, flags *Options) error {
	if flags.MCP.offered || len(flags.MCP.Paths) > 0 {
		return nil
	}
	flags.MCP.offered = true
	request, err := Request(a, flags)
	if err != nil || !OnOwnWorker(request) {
		return err
	}
	def, err := HarnessOf(request)
	if err != nil || !def.Grants.AllowsRequirement(mcpConfigGrant) {
		return err
	}
	if configs := AbilitiesOf[mcp.Config](&def); len(configs) > 0 && flags.MCP.Editor == nil {
		noteEditedMCPFiles(a, configs, def.Root)
		return nil
	}
	flags.MCP.Approved, err = ApprovedMCPFile(ctx, a, request.Workspace, !flags.JSON)
	return err
}

// noteEditedMCPFiles explains why an edit has no effect on a continued session.
func noteEditedMCPFiles(a *app.App, configs []mcp.Config, root string) {
	for _, config := range configs {
		for _, name := range config.Files {
			file, err := mcpfile.Read(anchor.Path(root, name))
			if err == nil && file.Digest() != config.Digests[name] {
				a.Screen.Note("%s has changed, but this session keeps its earlier servers. To use the file as it is now, pass %s.",
					file.Path, terminal.ShellWords("--mcp-config", file.Path))
			}
		}
	}
}

// ApprovedMCPFile returns a workspace's own .mcp.json if the user approves of its
// present content, and otherwise nil. The user is asked once for each content.
func ApprovedMCPFile(ctx context.Context, a *app.App, workspace string, mayAsk bool) (*mcpfile.File, error) {
	file, err := mcpfile.Read(filepath.Join(workspace, mcpfile.Name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		a.Screen.Warn("the workspace's MCP servers are not used: %v", err)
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
		approved, asked, err := a.Confirm(ctx, describeMCPFile(a.Screen, file, answer != ""), "Use them in this workspace?")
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
	a.Screen.Note("Not using the MCP servers in %s, which you have not approved. To use them, pass %s.", file.Path, terminal.ShellWords("--mcp-config", file.Path))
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
func describeMCPFile(s *terminal.Screen, file mcpfile.File, changed bool) []string {
	heading := file.Path + " lists these MCP servers:"
	if changed {
		heading = file.Path + " has changed, and now lists these MCP servers:"
	}
	var body []string
	add := func(label, text string) {
		if text != "" {
			body = append(body, terminal.EscapeLine(fmt.Sprintf("  %-9s %s", label, text)))
		}
	}
	for _, server := range file.Servers {
		body = append(body, s.Paint(terminal.Bold, server.ID))
		if server.Err != nil {
			add("unusable", server.Err.Error())
			continue
		}
		add("runs", terminal.ShellWords(server.Command...))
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
	rows := []string{s.Paint(terminal.Yellow, "? ") + s.Paint(terminal.Bold, terminal.EscapeLine(heading))}
	rows = append(rows, terminal.Indent(s.Paint(terminal.Yellow, "│ "), body)...)
	return append(rows, "Programs run outside the sandbox, and servers get the variables that they read.")
}
