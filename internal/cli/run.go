package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/follow"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/tui"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/model"
)

func runCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] TASK",
		Short: "Give an agent a task, and follow its work",
		Long: `Give an agent a task, and follow its work. TASK may be - for standard input.

The answer goes to standard output and progress to standard error. Ctrl-C cancels
the run; closing the terminal leaves it going.

Exit status: 0 completed, 1 failed, 2 bad usage or input, 3 stopped, 130 cancelled.`,
		Example: `  belay run "make the failing test pass"
  belay run --approve auto --verify "go test ./..." "fix the date parser"
  git diff | belay run --harness research -`,
		Args: usage.Takes("TASK"),
	}
	flags := addRunFlags(cmd)
	cmd.Flags().IntVar(&flags.Given.Attempts, "attempts", 0, "try the task `N` times at once, each in a worktree, and compare the results")
	resume := addContinueFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		task, err := readTask(a, args[0])
		if err != nil {
			return err
		}
		files, err := launch.ReadAttachments(flags.Attachments)
		if err != nil {
			return err
		}
		if *resume {
			if err := launch.Resume(ctx, a, flags); err != nil {
				return err
			}
		}
		request, err := launch.Prepare(ctx, a, flags)
		if err != nil {
			return err
		}
		request.Input = task
		run, err := launch.Start(ctx, a, request, files)
		if err != nil {
			return err
		}
		return followOrDetach(ctx, a, run, flags)
	}
	return cmd
}

func readTask(a *app.App, arg string) (string, error) {
	task, err := a.ReadText(arg)
	if err != nil {
		return "", err
	}
	if err := harness.ValidateInput(model.Part{Type: model.TextPart, Text: task}); err != nil {
		return "", exit.Usagef("the task: %w", err)
	}
	return task, nil
}

// followOrDetach follows a new run or, with --detach, prints its ID.
func followOrDetach(ctx context.Context, a *app.App, run *belay.Run, flags *launch.Options) error {
	printSandboxNote(a, flags)
	if flags.Detach {
		_, err := fmt.Fprintln(a.Stdout, run.ID())
		return err
	}
	return followRun(ctx, a, run, follow.Options{JSON: flags.JSON})
}

// followRun follows a run in the best view that the terminal allows.
func followRun(ctx context.Context, a *app.App, run *belay.Run, options follow.Options) error {
	// If a signal came while the run was starting, there is nothing to draw.
	if options.JSON || a.Screen.TTY() == nil || ctx.Err() != nil {
		return follow.Run(ctx, a, run, options)
	}
	return tui.Follow(ctx, a, run, tui.Options{After: options.After, Attached: options.CanLeave})
}

func printSandboxNote(a *app.App, flags *launch.Options) {
	if flags.SandboxNote != "" {
		a.Screen.Note("%s", flags.SandboxNote)
	}
}
