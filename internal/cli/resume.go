package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/usage"
)

func resumeCommand(a *app.App) *cobra.Command {
	var currentHarness bool
	cmd := &cobra.Command{
		Use:   "resume RUN",
		Short: "Try a paused run again now",
		Long: "Try a paused run, and its paused children, again now. A run pauses for an outage, a bad key " +
			"or the like, and also tries again by itself every few minutes.",
		Args: usage.Takes("RUN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			// The run's state is read first, because this shell's keys alone can end the pause.
			run, err := a.FindRun(ctx, args[0])
			if err != nil {
				return err
			}
			info, err := run.Info(ctx)
			if err != nil {
				return err
			}
			if run, err = a.FindLiveRun(ctx, args[0]); err != nil {
				return err
			}
			defer a.KeepHostUp(ctx)()
			resume, what := run.Resume, "The run is trying again."
			if currentHarness {
				resume, what = run.ResumeWithCurrentHarness, "The run takes its worker's current harness at its next step."
			} else if info.Paused == nil {
				what = "The run is not paused."
			}
			err = resume(ctx)
			if rejection, ok := errors.AsType[*harness.Rejection](err); ok && rejection.Reason == harness.RejectRunFinished && info.Paused != nil {
				what = "The run has left its pause, and has finished."
			} else if err != nil {
				return err
			}
			a.Screen.Print(what + " To follow it: " + a.ShellCommand("attach", run.ID()))
			return nil
		},
	}
	cmd.Flags().BoolVar(&currentHarness, "current-harness", false, "replace the harness that was saved with the run by the worker's current one of that name")
	return cmd
}
