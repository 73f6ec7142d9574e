package follow

import (
	"cmp"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
)

// maxLineBytes is the length at which a line of output is printed although it has not ended.
const maxLineBytes = 16 << 10

// printer prints the entries of one run. It prints a reply when it is complete, and the output of
// a tool line by line.
type printer struct {
	app  *app.App
	view *runview.View
	// quietStart leaves out the run's heading.
	quietStart bool
	// outputs holds the state of each open tool call.
	outputs map[*runview.Entry]*output
}

// output is what a tool has written since its last whole line.
type output struct {
	stripper terminal.Stripper
	rest     string
}

func newPrinter(a *app.App, runID string) printer {
	return printer{app: a, view: runview.New(runID), outputs: map[*runview.Entry]*output{}}
}

func (p *printer) print(event harness.Event) error {
	changes, err := p.view.Apply(event)
	for _, change := range changes {
		p.app.Screen.Print(p.mark(change.Entry.RunID, p.lines(change))...)
	}
	return err
}

// mark puts the name of a child run in front of its lines.
func (p *printer) mark(runID string, lines []string) []string {
	return terminal.Indent(report.ChildLabel(p.app.Screen, p.view.RunID, runID), lines)
}

func (p *printer) lines(change runview.Change) []string {
	s, entry := p.app.Screen, change.Entry
	switch {
	case entry.Kind == runview.Tool:
		return p.toolLines(change)
	case entry.Kind == runview.Message && change.Step == runview.Opens:
		return s.Echo(entry.Text())
	case entry.Kind == runview.Node && change.Step == runview.Opens:
		return []string{report.NodeHeading(s, entry)}
	case change.Step != runview.Closes, entry.Discarded:
	case entry.Kind == runview.Task && !p.quietStart:
		return []string{report.RunHeading(s, p.view)}
	case entry.Kind == runview.Reply && !entry.IsAnswer: // The answer goes to standard output.
		return terminal.Lines(terminal.Clean(entry.Text()))
	case entry.Kind == runview.Note:
		return append([]string{report.Note(s, entry)}, report.PauseAdvice(p.app, p.view, entry)...)
	}
	return nil
}

func (p *printer) toolLines(change runview.Change) (lines []string) {
	s, entry := p.app.Screen, change.Entry
	out := p.outputs[entry]
	if out == nil {
		out = new(output)
		p.outputs[entry] = out
		lines = append(lines, report.CallHeading(s, entry.Call))
	}
	out.rest += out.stripper.Strip(change.Added)
	if change.Step == runview.Closes {
		delete(p.outputs, entry)
		if entry.Call.Plan() != nil {
			out.rest = cmp.Or(out.rest, terminal.Clean(entry.Call.Result.Preview))
		}
		lines = append(lines, terminal.Indent("  ", terminal.Lines(out.rest))...)
		return append(lines, report.CallFailure(s, entry.Call)...)
	}
	whole := strings.LastIndex(out.rest, "\n") + 1
	if len(out.rest)-whole > maxLineBytes {
		whole = len(out.rest)
	}
	if whole > 0 {
		lines = append(lines, terminal.Indent("  ", strings.Split(strings.TrimSuffix(out.rest[:whole], "\n"), "\n"))...)
		out.rest = out.rest[whole:]
	}
	return lines
}
