package tui

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/screen"
)

// Anything that is longer than its limit is folded.
const (
	maxOutputLines  = 8
	maxDiffLines    = 40
	maxMessageLines = 20
	// tailBytes is how much of the end of a stream is read to show its last lines.
	tailBytes = 8 << 10
)

// transcript formats the entries that have closed.
type transcript struct {
	app   *app.App
	folds folds
}

// part is an entry, with what formatting it needs.
type part struct {
	// run is the root run.
	run   *belay.Run
	entry *runview.Entry
	// diffShown is set if an approval has shown the entry's diff.
	diffShown bool
}

// format returns the lines of an entry that has closed.
func (t *transcript) format(p part, width int) (lines []string) {
	s, entry := t.app.Screen, p.entry
	label := report.ChildLabel(s, p.run.ID(), entry.RunID)
	width = max(width-ansi.StringWidth(label), width/2)
	switch entry.Kind {
	case runview.Task, runview.Message:
		lines = t.echo(entry.Text(), width)
	case runview.Reply:
		lines = formatReply(s, entry.Text(), width)
	case runview.Tool:
		lines = t.formatCall(p, width)
	case runview.Note:
		lines = paintedWrap(report.Note(s, entry), width)
	case runview.Thinking:
		if label == "" {
			lines = []string{"", t.fold("Thought for "+max(entry.Closed.Sub(entry.Opened).Round(time.Second), time.Second).String(), storedText("Thinking", entry.Text()))}
		}
	}
	if label != "" && len(lines) > 0 && lines[0] == "" {
		lines = lines[1:]
	}
	return terminal.Indent(label, lines)
}

// paintedWrap breaks a line that may have styles into rows, between words where it can.
func paintedWrap(line string, width int) []string {
	return strings.Split(lipgloss.Wrap(line, width, ""), "\n")
}

// echo returns the lines of something that the user has sent.
func (t *transcript) echo(text string, width int) []string {
	rows := wrap(terminal.Clean(text), width-3)
	if len(rows) == 0 {
		return nil
	}
	lines := paint("  ", bold, rows[:min(len(rows), maxMessageLines)])
	lines[0] = accent.Render("> ") + lines[0][2:]
	if more := len(rows) - len(lines); more > 0 {
		lines = append(lines, "  "+t.fold(moreLines(more), storedText("Message", text)))
	}
	return append([]string{""}, lines...)
}

func moreLines(n int) string { return "… " + english.Plural(n, "more line", "") }

func formatReply(s *terminal.Screen, text string, width int) []string {
	lines := append([]string{""}, markdown(text, width)...)
	if !s.HasColour() {
		for i, line := range lines {
			lines[i] = ansi.Strip(line)
		}
	}
	return lines
}

func (t *transcript) formatCall(p part, width int) []string {
	s, call := t.app.Screen, p.entry.Call
	if plan := call.Plan(); plan != nil {
		return append([]string{"", bold.Render("● Plan")}, planRows(plan)...)
	}
	lines := append([]string{""}, terminal.Break(report.CallHeading(s, call), width)...)
	switch {
	case call.Diff != "" && !call.Failed():
		if !p.diffShown {
			lines = append(lines, t.formatDiff(call, width)...)
		}
	case p.entry.Text() != "":
		rows, earlier := outputTail(p.entry.Text(), maxOutputLines)
		shown := truncate(rows, width-2)
		switch {
		case call.Result != nil && call.Result.Output != "": // The events may lack the middle of such an output.
			lines = append(lines, "  "+t.fold("… "+humanize.IBytes(uint64(call.Result.Bytes)), t.callOutput(p)))
		case earlier > 0:
			lines = append(lines, "  "+t.fold("… "+english.Plural(earlier, "earlier line", ""), t.callOutput(p)))
		case !slices.Equal(shown, rows):
			lines = append(lines, "  "+t.fold("… lines are shortened", t.callOutput(p)))
		}
		lines = append(lines, paint("  ", dim, shown)...)
	case call.Result != nil && call.Result.Error == nil && call.Result.Bytes > 0:
		line := terminal.Clean(strings.TrimSpace(call.Result.Preview))
		if call.Result.Bytes > len(call.Result.Preview) || strings.Contains(line, "\n") || ansi.StringWidth(line) > width-2 {
			lines = append(lines, "  "+t.fold("… "+humanize.IBytes(uint64(call.Result.Bytes)), t.callOutput(p)))
		} else {
			lines = append(lines, "  "+dim.Render(line))
		}
	}
	return append(lines, report.CallFailure(s, call)...)
}

func (t *transcript) formatDiff(call *runview.Call, width int) (lines []string) {
	diff := report.Diff(t.app.Screen, call.Diff)
	hunks := diff[min(len(diff), 2):] // The heading has named the file.
	for _, line := range hunks[:min(len(hunks), maxDiffLines)] {
		rows := terminal.Break(ansi.Truncate(line, 4*width, "…"), width-2)
		lines = append(lines, terminal.Indent("  ", rows)...)
	}
	whole := func(context.Context) ([]string, error) { return diff, nil }
	if more := len(hunks) - maxDiffLines; more > 0 {
		lines = append(lines, "  "+t.fold(moreLines(more), folded{title: report.CallHeading(t.app.Screen, call), lines: whole}))
	}
	return lines
}

// outputTail returns the last lines of a command's output, made safe to print, and the number of
// lines before them.
func outputTail(output string, n int) (lines []string, earlier int) {
	tail := clip.Tail(output, tailBytes)
	lines = terminal.Lines(strings.ReplaceAll(terminal.Clean(screen.Render(tail)), "\t", "    "))
	earlier = strings.Count(output[:len(output)-len(tail)], "\n") + max(0, len(lines)-n)
	return last(lines, n), earlier
}

func truncate(lines []string, width int) []string {
	cut := make([]string, len(lines))
	for i, line := range lines {
		cut[i] = ansi.Truncate(line, width, "…")
	}
	return cut
}

func planRows(plan []runview.PlanStep) (rows []string) {
	for _, step := range plan {
		text := terminal.OneLine(step.Step)
		switch step.Status {
		case runview.Completed:
			rows = append(rows, "  "+good.Render("✓")+" "+dim.Render(text))
		case runview.InProgress:
			rows = append(rows, "  "+accent.Render("▸ "+text))
		default:
			rows = append(rows, "  ○ "+text)
		}
	}
	return rows
}

// fold keeps something for the user to open, and returns the line that stands for it.
func (t *transcript) fold(what string, content folded) string {
	return dim.Render(fmt.Sprintf("%s · /output %d", what, t.folds.add(content)))
}
