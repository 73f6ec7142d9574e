package cli

import (
	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/follow"
	"github.com/belay/belay/internal/cli/usage"
)

func attachCommand(a *app.App) *cobra.Command {
	options := follow.Options{CanLeave: true}
	cmd := &cobra.Command{
		Use:   "attach RUN",
		Short: "Replay a run, then follow it until it ends",
		Long:  "Replay a run, then follow it until it ends. Ctrl-C cancels it; Ctrl-D leaves it going.",
		Args:  usage.Takes("RUN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.After < 0 {
				return exit.Usagef("--after cannot be negative")
			}
			run, err := a.FindLiveRun(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return followRun(cmd.Context(), a, run, options)
		},
	}
	cmd.Flags().Int64Var(&options.After, "after", 0, "leave out the events up to this `SEQ`")
	cmd.Flags().BoolVar(&options.JSON, "json", false, "print events as JSON lines")
	return cmd
}
