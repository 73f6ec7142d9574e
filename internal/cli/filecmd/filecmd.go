// Package filecmd defines the commands that show, undo and merge what a run did to its files.
package filecmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
)

// Commands returns the commands.
func Commands(a *app.App) []*cobra.Command {
	return []*cobra.Command{diffCommand(a), undoCommand(a), redoCommand(a), mergeCommand(a), discardCommand(a), pushCommand(a)}
}

// onRun completes a command that takes a run, and needs a worker while it does its work.
func onRun(a *app.App, cmd *cobra.Command, do func(ctx context.Context, run *belay.Run, asJSON bool) error) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.Args = usage.Takes("RUN")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		run, err := a.FindRun(ctx, args[0])
		if err != nil {
			return err
		}
		if _, err := a.ConnectToExisting(ctx); err != nil {
			return err
		}
		defer a.KeepHostUp(ctx)()
		return do(ctx, run, *asJSON)
	}
	return cmd
}

func diffCommand(a *app.App) *cobra.Command {
	var options belay.DiffOptions
	cmd := &cobra.Command{
		Use: "diff RUN", Short: "Show what a run changed in its files",
		Long:    `Show what a run changed in its files, as a patch that "git apply" takes.`,
		Example: "  belay diff k3v7q2xw5mda --stat\n  belay diff k3v7q2xw5mda > fix.patch",
	}
	cmd.Flags().BoolVar(&options.Stat, "stat", false, "list only the files, with their numbers of changed lines")
	cmd.Flags().Int64Var(&options.To, "to", 0, "leave out what changed after the event `SEQ`")
	return onRun(a, cmd, func(ctx context.Context, run *belay.Run, asJSON bool) error {
		if cmd.Flags().Changed("to") && options.To < 1 {
			return exit.Usagef("--to takes the number of an event, from 1 up")
		}
		diff, err := run.Diff(ctx, options)
		switch {
		case err != nil:
			return err
		case asJSON:
			return a.PrintJSON(struct {
				belay.Diff
				Patch string `json:"patch,omitempty"`
			}{diff, string(diff.Patch)})
		case diff.Files == 0:
			a.Screen.Note("No file changed.")
		case options.Stat:
			err = printLines(a, report.Files(diff.Changes, len(diff.Paths)))
		case terminal.IsTTY(a.Stdout):
			err = printLines(a, report.Diff(terminal.NewScreen(a.Stdout), string(diff.Patch)))
		default:
			_, err = a.Stdout.Write(diff.Patch)
		}
		report.NoteLimits(a.Screen, "shown", diff.LeftOut, diff.Incomplete)
		return err
	})
}

func printLines(a *app.App, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(a.Stdout, line); err != nil {
			return err
		}
	}
	return nil
}

const forceUsage = "discard later changes that conflict"

func undoCommand(a *app.App) *cobra.Command {
	var options belay.UndoOptions
	cmd := &cobra.Command{
		Use: "undo RUN", Short: "Revert what a run changed in its files",
		Long: `Revert what a finished run changed in its files, and keep what you changed yourself.
If the two conflict, nothing is changed. "belay redo" takes an undo back.`,
	}
	cmd.Flags().Int64Var(&options.To, "to", 0, "go back only to the event `SEQ`, which \"belay trace\" shows")
	cmd.Flags().BoolVar(&options.Force, "force", false, forceUsage)
	return onRun(a, cmd, func(ctx context.Context, run *belay.Run, asJSON bool) error {
		reverted, err := run.Undo(ctx, options)
		if err != nil || asJSON {
			return printResult(a, reverted, err)
		}
		if len(reverted.Paths) == 0 {
			a.Screen.Print(`Nothing is left that can be undone. If you have undone the run before, "belay redo" takes that back.`)
		}
		ReportUndo(a, run, reverted)
		return nil
	})
}

// ReportUndo says what an undo has done.
func ReportUndo(a *app.App, run *belay.Run, reverted belay.Reverted) {
	printReverted(a, reverted, "Reverted %s. To take that back: "+terminal.OneLine(a.ShellCommand("redo", run.ID())))
}

func redoCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{Use: "redo RUN", Short: "Take back the last undo of a run"}
	force := cmd.Flags().Bool("force", false, forceUsage)
	return onRun(a, cmd, func(ctx context.Context, run *belay.Run, asJSON bool) error {
		reverted, err := run.Redo(ctx, *force)
		if err != nil || asJSON {
			return printResult(a, reverted, err)
		}
		if len(reverted.Paths) == 0 {
			a.Screen.Print("There is nothing to redo.")
		}
		printReverted(a, reverted, "Restored %s.")
		return nil
	})
}

// printReverted lists the paths that were reverted. The first %s of conclusion becomes their number.
func printReverted(a *app.App, reverted belay.Reverted, conclusion string) {
	if len(reverted.Paths) > 0 {
		a.Screen.Print(report.ListPaths(reverted.Paths)...)
		a.Screen.Print(strings.Replace(conclusion, "%s", english.Plural(len(reverted.Paths), "file", ""), 1))
	}
	for _, name := range reverted.Skipped {
		a.Screen.Warn("%s changed meanwhile, and was left as it is", name)
	}
	report.NoteLimits(a.Screen, "reverted", reverted.LeftOut, reverted.Incomplete)
}

// printResult prints a result as JSON, or explains a conflict.
func printResult[T any](a *app.App, result T, err error) error {
	if err != nil {
		return ExplainConflict(a, err)
	}
	return a.PrintJSON(result)
}

// ExplainConflict lists the paths of a conflict, and says how to get past it. It returns any
// other error unchanged.
func ExplainConflict(a *app.App, err error) error {
	conflict, ok := errors.AsType[*belay.ConflictError](err)
	if !ok {
		return err
	}
	intro, advice := "Nothing was changed, because later changes to these files conflict:", "To discard those changes, add --force."
	if conflict.Worktree != "" {
		intro = "Nothing was merged, because the two branches conflict in these files:"
		advice = "To resolve that in the run's worktree, run this, commit, and merge again: " +
			terminal.ShellWords("git", "-C", conflict.Worktree, "merge", conflict.Into)
	}
	a.Screen.Print(intro)
	a.Screen.Print(report.ListPaths(conflict.Paths)...)
	a.Screen.Print(terminal.OneLine(advice))
	return exit.Status(1)
}

func mergeCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "merge RUN", Short: "Merge the work in a run's worktree",
		Long: `Merge the branch of a run's worktree into the branch that its workspace has checked out,
and remove the worktree. If the branches conflict, nothing is changed.

For a run with several attempts, this merges the best. Name RUN/attempt-N to choose another.`,
	}
	return onRun(a, cmd, func(ctx context.Context, run *belay.Run, asJSON bool) error {
		merged, err := run.Merge(ctx)
		if err != nil || asJSON {
			return printResult(a, merged, err)
		}
		a.Screen.Print(append(report.ListPaths(merged.Paths), fmt.Sprintf("Merged the work of %s into %s, which changed %s.",
			merged.RunID, terminal.OneLine(merged.Into), english.Plural(len(merged.Paths), "file", "")))...)
		if root, _, isChild := strings.Cut(merged.RunID, "/"); isChild {
			a.Screen.Note("To drop the run's other worktrees: %s", a.ShellCommand("discard", root))
		}
		return nil
	})
}

func discardCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{Use: "discard RUN", Short: "Delete a run's worktrees and their branches"}
	return onRun(a, cmd, func(ctx context.Context, run *belay.Run, asJSON bool) error {
		branches, err := run.Discard(ctx)
		if err != nil || asJSON {
			return printResult(a, struct {
				Branches map[string]string `json:"branches"`
			}{branches}, err)
		}
		if len(branches) == 0 {
			a.Screen.Print("The run has no worktree left.")
		}
		for _, branch := range slices.Sorted(maps.Keys(branches)) {
			a.Screen.Print(fmt.Sprintf("Deleted the branch %s (it was at %.12s) and its worktree.", branch, branches[branch]))
		}
		return nil
	})
}

func pushCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "push RUN", Short: "Push the work in a run's clone to a branch",
		Long: `Push the files of a finished run that was started with --repository to a branch of that
repository, as one commit. The branch's name is printed.`,
	}
	return onRun(a, cmd, func(ctx context.Context, run *belay.Run, asJSON bool) error {
		pushed, err := run.Push(ctx)
		if err != nil || asJSON {
			return printResult(a, pushed, err)
		}
		a.Screen.Note("The work is in the commit %.12s, on this branch:", pushed.Commit)
		return printLines(a, []string{pushed.Branch})
	})
}
