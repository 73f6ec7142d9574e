package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/config/mcpfile"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/text/keyword"
)

// loginFlags say where the definition of a server is.
type loginFlags struct {
	run, harness, workspace string
	mcp                     launch.MCPFiles
	port                    int
}

func addMCPLoginFlags(cmd *cobra.Command, f *loginFlags) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.run, "run", "", "find the server in the harness of the run with this `ID`")
	flags.StringVar(&f.harness, "harness", "", "find the server in this harness `FILE`")
	addMCPFlag(cmd, &f.mcp)
	flags.StringVarP(&f.workspace, "workspace", "w", "", "the `DIR` that the server works in (default .)")
	flags.IntVar(&f.port, "port", 0, "take the browser's answer on this loopback `PORT`, such as one forwarded by ssh")
	cmd.MarkFlagsMutuallyExclusive("run", "harness", "mcp-config")
}

// mcpServerID returns the ID in mcp:ID. isMCP is false for a target that has no colon.
func mcpServerID(target string) (id string, isMCP bool, err error) {
	kind, id, hasColon := strings.Cut(strings.TrimSpace(target), ":")
	if hasColon && (keyword.Fold(kind) != "mcp" || id == "") {
		return "", false, exit.Usagef(`%q does not name an MCP server: write "mcp:" and the server's ID, as in mcp:linear`, target)
	}
	return id, hasColon, nil
}

func logOutOfMCP(ctx context.Context, a *app.App, id string) error {
	account, err := mcpAccount(a)
	if err != nil {
		return err
	}
	switch err := account.Logout(ctx, id); {
	case errors.Is(err, fs.ErrNotExist):
		a.Screen.Note("You are not logged in to mcp:%s.", id)
	case err != nil:
		return err
	default:
		a.Screen.Note("Logged out of mcp:%s.", id)
	}
	return nil
}

func mcpAccount(a *app.App) (mcp.Account, error) {
	home, err := localhost.Home()
	return mcp.Account{StateDir: home, Tenant: a.Tenant, User: a.User}, err
}

func logInToMCP(ctx context.Context, a *app.App, id string, f *loginFlags) error {
	account, err := mcpAccount(a)
	if err != nil {
		return err
	}
	request, err := requestWithServer(ctx, a, id, f)
	if err != nil {
		return err
	}
	server, err := findMCPServer(ctx, request, account.StateDir, id)
	if err != nil {
		return exit.Usage(err)
	}
	server.OAuth.CallbackPort = cmp.Or(f.port, server.OAuth.CallbackPort)

	ctx, cancel := context.WithTimeout(ctx, app.ConsentTimeout)
	defer cancel()
	err = account.Login(ctx, id, server, func(url string) {
		a.Screen.Print("Open this page in a browser on this machine, and allow access:\n\n" + terminal.Clean(url) + "\n")
	})
	if err != nil {
		return err
	}
	a.Screen.Note("Logged in to mcp:%s.", id)
	if !app.UsesLocalHost() {
		a.Screen.Note("The tokens are in %s, so only workers with that state folder can use them.", account.StateDir)
	}
	return nil
}

// requestWithServer returns a request whose harness should define the server.
func requestWithServer(ctx context.Context, a *app.App, id string, f *loginFlags) (request belay.Request, err error) {
	if f.run != "" {
		return a.RunSettings(ctx, f.run)
	}
	if request.Workspace, err = filepath.Abs(f.workspace); err != nil {
		return request, err
	}
	if f.harness != "" {
		def, err := launch.LoadHarness(f.harness)
		request.Definition = &def
		return request, err
	}
	// A login sends the server the variables in its URL and headers, so the
	// workspace's own file needs the same approval as for a run.
	if len(f.mcp.Paths) == 0 && workspaceListsServer(f.workspace, id) {
		if f.mcp.Approved, err = launch.ApprovedMCPFile(ctx, a, f.workspace, true); err != nil {
			return request, err
		}
		if f.mcp.Approved == nil {
			return request, exit.BadUsage
		}
	}
	if len(f.mcp.Paths) > 0 || f.mcp.Approved != nil {
		err = launch.AddMCPServers(&request, &f.mcp, nil)
		return request, err
	}
	last, err := a.LastRunIn(ctx, request.Workspace)
	if exit.IsUsage(err) {
		return request, nil // The workspace has had no run.
	} else if err != nil {
		return request, err
	}
	return a.RunSettings(ctx, last.ID)
}

func workspaceListsServer(workspace, id string) bool {
	file, _ := mcpfile.Read(filepath.Join(workspace, mcpfile.Name)) // A file with a mistake lists nothing.
	for _, server := range file.Servers {
		if server.ID == id {
			return true
		}
	}
	return false
}

// findMCPServer returns the server that has an ID in a request's harness.
func findMCPServer(ctx context.Context, request belay.Request, stateDir, id string) (mcp.Server, error) {
	hasID := func(ability harness.Ability) bool {
		description, err := ability.Describe()
		return err == nil && description.ID == id
	}
	for _, tools := range launch.AbilitiesOf[mcp.Tools](request.Definition) {
		if hasID(tools) {
			return tools.Server, nil
		}
	}
	for _, resources := range launch.AbilitiesOf[mcp.Resources](request.Definition) {
		if hasID(resources) {
			return resources.Server, nil
		}
	}
	err := fmt.Errorf("no MCP server %q was found: say where it is defined, with --mcp-config FILE or --harness FILE", id)
	for _, config := range launch.AbilitiesOf[mcp.Config](request.Definition) {
		var server mcp.Server
		env := &harness.Env{Root: request.Definition.Root, Workspace: request.Workspace, StateDir: stateDir}
		if server, err = config.Server(ctx, env, id); err == nil {
			return server, nil
		}
	}
	return mcp.Server{}, err
}
