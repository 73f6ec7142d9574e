package cli

import (
	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/buildinfo"
	"github.com/belay/belay/internal/cli/acp"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/usage"
)

func acpCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "acp",
		Short: "Serve an editor, with the Agent Client Protocol",
		Long: `Speak the Agent Client Protocol on standard input and output. An editor such as Zed
starts this command, and you talk to the agent there.

The flags apply to every session. Runs go on when the editor closes.`,
		Args: usage.Takes(""),
	}
	flags := addRunFlags(cmd)
	check := withoutFlags(cmd, "an editor's sessions", "id", "detach", "json", "session", "workspace", "repository", "ref", "attach")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := check(); err != nil {
			return err
		}
		if _, err := flags.Explicit(); err != nil {
			return err
		}
		return acp.Serve(cmd.Context(), a, *flags, buildinfo.Version())
	}
	return cmd
}
