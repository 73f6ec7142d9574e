package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/filecmd"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/usage"
)

const inheritance = `The new run has a fresh budget. It keeps the model, workspace and other settings of
the old run, except those that you override with flags.`

func forkCommand(a *app.App) *cobra.Command {
	var (
		at            int64
		rewind, force bool
	)
	cmd := &cobra.Command{
		Use:   "fork RUN --at SEQ [TASK]",
		Short: "Start a new run from an earlier point of another",
		Long: `Start a new run from the last round that was complete at event SEQ, which
"belay trace" and "belay attach --json" show. With --rewind, the run's later changes
to its files are undone too.

` + inheritance,
		Example: `  belay fork k3v7q2xw5mda --at 12 --model ollama/qwen3 "try it without a regexp"`,
		Args:    usage.Takes("RUN [TASK]"),
	}
	cmd.Flags().Int64Var(&at, "at", 0, "the `SEQ` of the event to branch at")
	_ = cmd.MarkFlagRequired("at") // It exists.
	cmd.Flags().BoolVar(&rewind, "rewind", false, "also restore the files to that point")
	cmd.Flags().BoolVar(&force, "force", false, "with --rewind, discard later changes that conflict")
	flags := addRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if force && !rewind {
			return exit.Usagef("--force needs --rewind")
		}
		return startFromRun(cmd.Context(), a, args, flags, func(from *belay.Run, request belay.Request) (*belay.Run, error) {
			files := "Files are not rewound: they stay as they are now."
			// A command that is repeated with the same ID must not take the files from under its fork.
			if _, err := a.FindRun(cmd.Context(), request.ID); request.ID != "" && err == nil {
				a.Screen.Note("Run %s exists already, so nothing is forked or rewound.", request.ID)
				return from.Fork(cmd.Context(), at, request)
			}
			if rewind {
				if err := rewindFiles(cmd.Context(), a, from, request, at, force); err != nil {
					return nil, err
				}
				files = "Its files are rewound too."
			}
			run, err := from.Fork(cmd.Context(), at, request)
			if err == nil {
				a.Screen.Note("Forked the conversation of %s at event %d. %s", from.ID(), at, files)
			}
			return run, err
		})
	}
	return cmd
}

func rewindFiles(ctx context.Context, a *app.App, from *belay.Run, fork belay.Request, at int64, force bool) error {
	earlier, err := from.Settings(ctx)
	if err != nil {
		return err
	}
	if fork.Workspace != "" || fork.Worktree && !earlier.Worktree {
		return exit.Usagef("--rewind restores the files of run %s, so the fork must work in the same folder", from.ID())
	}
	defer a.KeepHostUp(ctx)()
	reverted, err := from.Rewind(ctx, at, force)
	if err != nil {
		return filecmd.ExplainConflict(a, err)
	}
	filecmd.ReportUndo(a, from, reverted)
	return nil
}

// startFromRun starts a run from the run that args names. It takes only the prices from
// the settings file, because other defaults would override the old run's settings.
func startFromRun(ctx context.Context, a *app.App, args []string, flags *launch.Options, start func(*belay.Run, belay.Request) (*belay.Run, error)) error {
	request, err := flags.Explicit()
	if err != nil {
		return err
	}
	file, err := a.Settings()
	if err != nil {
		return err
	}
	request.Prices = file.Prices
	if len(args) > 1 {
		if request.Input, err = readTask(a, args[1]); err != nil {
			return err
		}
	}
	files, err := launch.ReadAttachments(flags.Attachments)
	if err != nil {
		return err
	}
	from, err := a.FindRun(ctx, args[0])
	if err != nil {
		return err
	}
	info, err := from.Info(ctx)
	if err != nil {
		return err
	}
	earlier, err := from.Settings(ctx)
	if err != nil {
		return err
	}
	if err := checkNothingIsTurnedOff(flags, earlier); err != nil {
		return err
	}
	if err := launch.AddMCPServers(&request, &flags.MCP, &earlier); err != nil {
		return err
	}
	client, err := a.ConnectToStart(ctx)
	if err != nil {
		return err
	}
	if err := launch.Attach(ctx, client.As(info.Tenant, info.User), &request, files); err != nil {
		return err
	}
	run, err := start(from, request)
	if err != nil {
		return err
	}
	// The run has started, so an error here must not stop the command from reporting it.
	if inherited, err := run.Settings(ctx); err == nil {
		flags.SandboxNote = launch.SandboxNote(inherited)
	}
	return followOrDetach(ctx, a, run, flags)
}

// checkNothingIsTurnedOff refuses a flag such as --allow-network=false that would have no effect.
// A request cannot tell false from unset, so the new run would keep the earlier run's setting.
func checkNothingIsTurnedOff(flags *launch.Options, earlier belay.Request) error {
	const refusal = "the new run keeps --%s from the earlier one, and cannot turn it off: use \"belay run\" instead"
	switch {
	case flags.Changed("allow-network") && !flags.Given.AllowNetwork && earlier.AllowNetwork:
		return exit.Usagef(refusal, "allow-network")
	case flags.Changed("worktree") && !flags.Given.Worktree && earlier.Worktree:
		return exit.Usagef(refusal, "worktree")
	}
	return nil
}
