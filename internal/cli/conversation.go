package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/follow"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/tui"
)

// addConversation makes belay open a conversation when it is given no subcommand.
func addConversation(a *app.App, root *cobra.Command) {
	flags := addRunFlags(root)
	resume := addContinueFlag(root)
	check := withoutFlags(root, "a conversation", "id", "detach", "json", "repository", "ref")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := check(); err != nil {
			return err
		}
		if !a.Interactive() && cmd.Flags().NFlag() == 0 {
			return cmd.Help()
		}
		if *resume && a.Interactive() {
			if err := launch.Resume(cmd.Context(), a, flags); err != nil {
				return err
			}
		}
		return converse(cmd.Context(), a, flags)
	}
}

var errNoKeyboard = exit.Usagef(`a conversation needs a terminal: use "belay run TASK"`)

// converse holds a conversation, in the best view that the terminal allows.
func converse(ctx context.Context, a *app.App, flags *launch.Options) error {
	if !a.HasKeyboard() {
		return errNoKeyboard
	}
	c, err := conversation.Open(ctx, a, flags)
	if err != nil {
		return err
	}
	a.Screen.Note("%s", c.Heading())
	printSandboxNote(a, flags)
	if a.Screen.TTY() == nil {
		return follow.Converse(ctx, a, c)
	}
	return tui.Converse(ctx, a, c)
}
