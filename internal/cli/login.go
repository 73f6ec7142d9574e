package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/usage"
)

func loginCommand(a *app.App) *cobra.Command {
	var f loginFlags
	cmd := &cobra.Command{
		Use:   "login PROVIDER|mcp:ID",
		Short: "Save a provider's API key, or log in to an MCP server",
		Long: `Save a model provider's API key, or log in to a remote MCP server. The key or the
tokens go in a file that only you can read, and that agents cannot. Your paused runs
then try again.

For a provider, type or paste the key, which is not shown, or pipe it in.

For mcp:ID, Belay prints a link to open in a browser. It looks for the server in the
run, harness or files that the flags name. With no flag, it looks in the workspace's
.mcp.json, or else in the workspace's last run.`,
		Example: `  belay login anthropic
  pass show openai | belay login openai
  belay login mcp:linear
  belay login mcp:orders --harness support.yaml --user ada`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 { // The usual error would repeat the argument.
				return errors.New("give only the provider's name: Belay asks for the key, which keeps it out of your shell's history")
			}
			return usage.Takes("PROVIDER")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			id, isMCP, err := mcpServerID(args[0])
			switch {
			case err != nil:
			case isMCP:
				err = logInToMCP(cmd.Context(), a, id, &f)
			case f.run != "" || f.harness != "" || f.workspace != "" || f.port != 0 || len(f.mcp.Paths) > 0:
				err = exit.Usagef(`these flags are for an MCP server: write "mcp:" before its ID, as in mcp:linear`)
			default:
				err = a.LogIn(cmd.Context(), args[0])
			}
			if err != nil {
				return err
			}
			if err := a.ResumePaused(cmd.Context()); err != nil {
				a.Screen.Warn("paused runs will try again by themselves, but not at once: %v", err)
			}
			return nil
		},
	}
	addMCPLoginFlags(cmd, &f)
	return cmd
}

func logoutCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "logout PROVIDER|mcp:ID",
		Short: "Delete a provider's saved key, or your tokens for an MCP server",
		Args:  usage.Takes("PROVIDER"),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, isMCP, err := mcpServerID(args[0])
			switch {
			case err != nil:
				return err
			case isMCP:
				return logOutOfMCP(cmd.Context(), a, id)
			}
			return a.LogOut(args[0])
		},
	}
}
