package conversation

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/filecmd"
	"github.com/belay/belay/internal/cli/report"
)

// maxDiffLines is how much of a diff /diff prints.
const maxDiffLines = 2000

// eachChangingRun calls try with each run that may have changed files, newest first, until it
// reports that it is done. It returns false if it never did.
func (c *Conversation) eachChangingRun(ctx context.Context, try func(*belay.Run) (done bool, err error)) (bool, error) {
	if _, err := c.app.ConnectToExisting(ctx); err != nil {
		return false, err
	}
	for run, err := range c.runs(ctx) {
		if err != nil {
			return false, err
		}
		info, err := run.Info(ctx)
		if err != nil {
			return false, err
		}
		if result := info.Result; result != nil && (result.Changes == nil || result.Changes.Files == 0) {
			continue
		}
		if done, err := try(run); done || err != nil {
			return done, err
		}
	}
	return false, nil
}

func (c *Conversation) diff(ctx context.Context, _ string, _ *belay.Run) (Outcome, error) {
	s := c.app.Screen
	shown, err := c.eachChangingRun(ctx, func(run *belay.Run) (bool, error) {
		diff, err := run.Diff(ctx, belay.DiffOptions{})
		if err != nil || diff.Files == 0 {
			return false, err
		}
		lines := report.Diff(s, string(diff.Patch))
		s.Print(lines[:min(len(lines), maxDiffLines)]...)
		if more := len(lines) - maxDiffLines; more > 0 {
			s.Note("There are %d more lines. To see them all: %s", more, c.app.ShellCommand("diff", run.ID()))
		}
		report.NoteLimits(s, "shown", diff.LeftOut, diff.Incomplete)
		return true, nil
	})
	if err == nil && !shown {
		s.Note("No file has changed.")
	}
	return Outcome{}, err
}

// undo reverts the newest run that has something left to revert, so that each use goes one further back.
func (c *Conversation) undo(ctx context.Context, argument string, _ *belay.Run) (Outcome, error) {
	if argument != "" && argument != "--force" {
		return Outcome{}, fmt.Errorf("/undo takes only --force, and not %q", argument)
	}
	defer c.app.KeepHostUp(ctx)()
	undone, err := c.eachChangingRun(ctx, func(run *belay.Run) (bool, error) {
		reverted, err := run.Undo(ctx, belay.UndoOptions{Force: argument != ""})
		if err != nil {
			return true, filecmd.ExplainConflict(c.app, err)
		}
		filecmd.ReportUndo(c.app, run, reverted)
		return len(reverted.Paths)+len(reverted.Skipped) > 0, nil
	})
	if errors.As(err, new(exit.Status)) { // The conflict has been explained.
		return Outcome{}, nil
	}
	if err == nil && !undone {
		c.app.Screen.Note("Nothing is left to undo in this session.")
	}
	return Outcome{}, err
}
