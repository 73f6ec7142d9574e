package cli

import "github.com/spf13/cobra"

func (a *app) attachCommand() *cobra.Command {
	options := followOptions{leavable: true}
	cmd := &cobra.Command{
		Use:   "attach RUN",
		Short: "Replay a run, then follow it until it ends",
		Long:  "Replay a run, then follow it until it ends. Ctrl-C cancels it; Ctrl-D leaves it going.",
		Args:  takes("RUN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.after < 0 {
				return usage("--after cannot be negative")
			}
			run, err := a.findLive(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.follow(cmd.Context(), run, options)
		},
	}
	cmd.Flags().Int64Var(&options.after, "after", 0, "leave out the events up to this `SEQ`")
	cmd.Flags().BoolVar(&options.json, "json", false, "print events as JSON lines")
	return cmd
}
