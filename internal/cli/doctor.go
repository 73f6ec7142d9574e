package cli

import (
	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/doctor"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/usage"
)

func doctorCommand(a *app.App) *cobra.Command {
	var f launch.Options
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the settings, the model, the sandbox and the host, and say what to fix",
		Long: `Check the settings, the model, the sandbox and the host, and say what to fix.

It makes one short call to the model, and starts the local host if that is not
running. Exits with 1 if it finds a problem; a warning is not one.`,
		Args: usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return doctor.Run(cmd.Context(), a, &f)
		},
	}
	r, flags := &f.Given, cmd.Flags()
	f.Changed, flags.SortFlags = flags.Changed, false
	flags.StringVarP(&r.Model, "model", "m", "", "check this `PROVIDER/NAME` (default the one that a run would use)")
	flags.StringVar(&r.Harness, "harness", "", "check the model of this harness `FILE`")
	flags.IntVar(&r.ContextWindow, "context-window", 0, "check this window, in `TOKENS`")
	flags.StringVar((*string)(&r.Sandbox), "sandbox", "", "check this sandbox `LEVEL`")
	flags.StringVar(&r.TaskQueue, "task-queue", "", "look for workers on the queue with this `NAME`")
	flags.BoolVar(&f.JSON, "json", false, "print the findings as JSON")
	return cmd
}
