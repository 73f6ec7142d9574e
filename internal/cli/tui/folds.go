package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/screen"
)

const (
	// maxFolds is how many of the last folded outputs can be opened.
	maxFolds = 200
	// An output that is opened is cut at either limit.
	maxOpenedLines = 5000
	maxOpenedBytes = 1 << 20
)

// folded is something that the transcript shows only in part. Printed lines cannot change, so
// opening it prints it again, whole.
type folded struct {
	title string
	// lines returns text that is safe to print.
	lines func(context.Context) ([]string, error)
}

// folds holds the last folded outputs, which are numbered from 1. It is safe for concurrent use.
type folds struct {
	mu    sync.Mutex
	kept  []folded
	count int
	// next is the number of the output that Ctrl-O opens.
	next int
}

func (f *folds) add(content folded) (number int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kept = last(append(f.kept, content), maxFolds)
	f.count++
	f.next = f.count
	return f.count
}

// get returns the output with a number. For zero, it returns the newest, and then each time the
// one before.
func (f *folds) get(number int) (folded, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	oldest := f.count - len(f.kept) + 1
	if number == 0 {
		if f.next < oldest {
			return folded{}, errors.New("no more output is folded")
		}
		number = f.next
		f.next--
	}
	if number < oldest || number > f.count {
		return folded{}, fmt.Errorf("there is no folded output %d; the last %d are kept", number, maxFolds)
	}
	return f.kept[number-oldest], nil
}

func storedText(title, text string) folded {
	return folded{title: bold.Render(title), lines: func(context.Context) ([]string, error) { return terminal.Lines(terminal.Clean(text)), nil }}
}

// callOutput returns the fullest output that is stored for a tool call.
func (t *transcript) callOutput(p part) folded {
	call := p.entry.Call
	return folded{title: report.CallHeading(t.app.Screen, call), lines: func(ctx context.Context) ([]string, error) {
		text, note := p.entry.Text(), ""
		switch result := call.Result; {
		case result != nil && result.Output != "":
			whole, err := p.run.Artifact(ctx, result.Output)
			if err != nil {
				return nil, err
			}
			text = string(whole)
			note = "To save it all: " + t.app.ShellCommand("show", p.run.ID(), "--artifact", result.Output)
		case result != nil && text == "":
			text = result.Preview
			if result.Bytes > len(text) {
				note = fmt.Sprintf("That is only the start of %s. The rest went to the model, and not into the run's events.", humanize.IBytes(uint64(result.Bytes)))
			}
		}
		lines := terminal.Lines(terminal.Clean(screen.Render(clip.Head(text, maxOpenedBytes))))
		if len(lines) > maxOpenedLines || len(text) > maxOpenedBytes {
			lines = append(lines[:min(len(lines), maxOpenedLines)], dim.Render("… and more"))
		}
		if note != "" {
			lines = append(lines, dim.Render(terminal.OneLine(note)))
		}
		return lines, nil
	}}
}

// open prints a folded output in full. The number is as for [folds.get].
func (t *transcript) open(ctx context.Context, number int) error {
	content, err := t.folds.get(number)
	if err != nil {
		return err
	}
	lines, err := content.lines(ctx)
	if err == nil {
		t.app.Screen.Print(append([]string{"", content.title}, terminal.Indent("  ", lines)...)...)
	}
	return err
}

func (t *transcript) openLast(ctx context.Context) {
	if err := t.open(ctx, 0); err != nil {
		t.app.Screen.Error(err)
	}
}

func (t *transcript) outputCommand() conversation.Command {
	return conversation.Command{
		Name: "output", Argument: "[N]", Summary: "Open an output that is folded",
		Run: func(ctx context.Context, argument string, _ *belay.Run) (conversation.Outcome, error) {
			number, err := strconv.Atoi(cmp.Or(argument, "0"))
			if err != nil {
				return conversation.Outcome{}, errors.New("/output takes the number that is shown beside a folded output")
			}
			return conversation.Outcome{}, t.open(ctx, number)
		},
	}
}
