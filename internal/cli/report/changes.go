// Package report puts into words what a run asks, what it has changed and how it has ended, for
// every command that shows a run.
package report

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
)

const (
	// maxSummaryFiles is how many files the summary at the end of a run names.
	maxSummaryFiles = 15
	maxListedPaths  = 50
	maxNamedLeftOut = 5
)

// Changes returns the lines that say what a finished run changed, and what to do with that.
// In a conversation, it names slash commands where there are any.
func Changes(a *app.App, info belay.Info, inConversation bool) []string {
	if info.Result == nil {
		return nil
	}
	if len(info.Result.Attempts) > 0 {
		return describeAttempts(a, info)
	}
	changes, command := info.Result.Changes, func(name string) string { return a.ShellCommand(name, info.ID) }
	if changes == nil {
		return nil
	}
	var lines []string
	if changes.Files > 0 || changes.Branch != "" {
		lines = Files(*changes, maxSummaryFiles)
	}
	if len(changes.LeftOut) > 0 {
		lines = append(lines, "Changed, but ignored or too large to keep track of: "+nameSome(changes.LeftOut))
	}
	switch {
	case changes.Branch != "":
		lines = append(lines, fmt.Sprintf("That is all the work on the branch %s, in %s", changes.Branch, terminal.OneLine(changes.Worktree)),
			"To review: "+command("diff"), "To keep:   "+command("merge"), "To drop:   "+command("discard"))
	case changes.Files > 0 && inConversation:
		lines = append(lines, "To review: /diff · To revert: /undo")
	case changes.Files > 0:
		lines = append(lines, "To review: "+command("diff"), "To revert: "+command("undo"))
	}
	for _, child := range changes.Apart {
		lines = append(lines, "A child has a worktree of its own. To keep its work: "+a.ShellCommand("merge", child))
	}
	if len(changes.Apart) > 0 && changes.Branch == "" {
		lines = append(lines, "To drop the children's worktrees: "+command("discard"))
	}
	return lines
}

func nameSome(paths []string) string {
	names := strings.Join(paths[:min(len(paths), maxNamedLeftOut)], ", ")
	if more := len(paths) - maxNamedLeftOut; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return terminal.EscapeLine(names)
}

// Files returns a line for each of the first changed files, and one with the totals.
func Files(changes harness.Changes, limit int) []string {
	var rows []string
	for _, file := range changes.Paths[:min(len(changes.Paths), limit)] {
		lines := fmt.Sprintf("+%d -%d", file.Added, file.Removed)
		if file.Binary {
			lines = "binary"
		}
		rows = append(rows, fmt.Sprintf("  %s\t%s\t%s", file.Kind, strings.ReplaceAll(terminal.EscapeLine(file.Path), "\t", `\t`), lines))
	}
	lines := align(rows)
	if more := changes.Files - len(rows); more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return append([]string{"Changed " + describeSize(changes.Size)}, lines...)
}

func describeSize(size harness.Size) string {
	return fmt.Sprintf("%s (+%d -%d)", english.Plural(size.Files, "file", ""), size.Added, size.Removed)
}

func describeAttempts(a *app.App, info belay.Info) []string {
	rows := []string{"ATTEMPT\tRESULT\tCHANGE\tTOKENS\tCOST"}
	for _, attempt := range info.Result.Attempts {
		result, cost := string(attempt.Status), "-"
		if attempt.Status != harness.Completed {
			result += " (" + terminal.OneLine(attempt.Reason) + ")"
		}
		if attempt.Cost > 0 {
			cost = terminal.Dollars(attempt.Cost)
		}
		rows = append(rows, strings.Join([]string{attempt.RunID, result, describeSize(attempt.Size), terminal.Number(attempt.Tokens), cost}, "\t"))
	}
	lines, best := align(rows), info.Result.Attempts[0]
	lines = append(lines, "To review the first: "+a.ShellCommand("diff", best.RunID))
	if best.Status == harness.Completed {
		lines = append(lines, "To keep it: "+a.ShellCommand("merge", best.RunID))
	}
	return append(lines, "To drop all that you do not merge: "+a.ShellCommand("discard", info.ID))
}

// align pads the tab-separated columns of rows.
func align(rows []string) []string {
	if len(rows) == 0 {
		return nil
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprint(table, strings.Join(rows, "\n"))
	_ = table.Flush() // A strings.Builder does not fail.
	return terminal.Lines(text.String())
}

// ListPaths returns an indented line for each of the first paths.
func ListPaths(paths []string) (lines []string) {
	for _, name := range paths[:min(len(paths), maxListedPaths)] {
		lines = append(lines, "  "+terminal.EscapeLine(name))
	}
	if more := len(paths) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return lines
}

// NoteLimits says which changes checkpoints do not hold. verb is what could not be done with them.
func NoteLimits(s *terminal.Screen, verb string, leftOut []string, incomplete string) {
	if len(leftOut) > 0 {
		s.Note("Not %s, because checkpoints leave out ignored and very large files: %s", verb, nameSome(leftOut))
	}
	if incomplete != "" {
		s.Warn("some changes cannot be %s, because their calls had no checkpoint: %s", verb, incomplete)
	}
}
