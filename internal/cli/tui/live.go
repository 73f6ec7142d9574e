package tui

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxThinkingRows = 3
	// maxListedRows is how many subagents, processes or queued messages the frame names.
	maxListedRows = 4
	// maxLiveMarkdownBytes is the length up to which a reply is formatted while it streams.
	maxLiveMarkdownBytes = 16 << 10
)

// liveReply is the formatted text of the reply that is streaming.
type liveReply struct {
	entry *runview.Entry
	// length is the length of the text, and width that of the terminal, that rows were made for.
	length, width int
	rows          []string
	formatting    bool
}

// renderLiveReply formats the streaming reply in the background, if it has changed.
func (m *model) renderLiveReply() tea.Cmd {
	f := m.run
	if f == nil || f.liveReply.formatting {
		return nil
	}
	at := slices.IndexFunc(f.view.Open, func(entry *runview.Entry) bool { return entry.Kind == runview.Reply && entry.RunID == f.view.RunID })
	if at < 0 {
		return nil
	}
	entry, width := f.view.Open[at], m.width
	text := entry.Text()
	if shown := f.liveReply; shown.entry == entry && shown.length == len(text) && shown.width == width {
		return nil
	}
	f.liveReply.formatting = true
	return inBackground(func() update {
		var rows []string
		if len(text) <= maxLiveMarkdownBytes {
			rows = markdown(text, width)
		} else {
			rows = wrap(terminal.Clean(clip.Tail(text, tailBytes)), width-1)
		}
		return func() tea.Cmd {
			f.liveReply = liveReply{entry: entry, length: len(text), width: width, rows: rows}
			return nil
		}
	})
}

// liveRows shows the run's own entries that are open. The frame keeps as many of the last rows as fit.
func (m *model) liveRows() (rows []string) {
	f := m.run
	if f == nil || f.requests.prompt != nil { // Nothing may push a request off the screen.
		return nil
	}
	s := m.app.Screen
	for _, entry := range f.view.Open {
		label := report.ChildLabel(s, f.view.RunID, entry.RunID)
		switch {
		case entry.Kind == runview.Tool:
			output, _ := outputTail(entry.Text(), maxOutputLines)
			rows = append(rows, "", label+report.CallHeading(s, entry.Call))
			rows = append(rows, paint(label+"  ", dim, truncate(output, m.width))...)
		case entry.Kind == runview.Node:
			rows = append(rows, label+report.NodeHeading(s, entry))
		case entry.Kind == runview.Thinking && label == "":
			thoughts := wrap(terminal.Clean(clip.Tail(entry.Text(), maxThinkingRows*m.width*4)), m.width-1)
			rows = append(append(rows, ""), paint("", thought, last(thoughts, maxThinkingRows))...)
		case entry == f.liveReply.entry:
			rows = append(append(rows, ""), last(f.liveReply.rows, m.height)...)
		}
	}
	return rows
}

// stateRows says what is going on, and what is waiting.
func (m *model) stateRows() []string {
	rows := []string{""}
	f := m.run
	switch {
	case m.prompt() != nil:
		return slices.Concat(m.queuedRows(), m.prompt().rows(m.width, m.editor.isEmpty()))
	case m.job != nil:
		rows = append(rows, m.activityRow(m.job.doing, m.job.began, ""))
	case f == nil:
	case f.cancelled != nil:
		rows = append(rows, m.activityRow("Cancelling", time.Now(), "Ctrl-C stops waiting"))
	case len(f.requests.pending) > 0 && !m.hasKeyboard, f.requests.prompt != nil:
		return nil
	default:
		how := "Esc interrupts"
		if m.single {
			how = "Ctrl-C cancels"
		}
		doing, since := f.view.Activity()
		rows = append(rows, m.activityRow(doing, since, how))
	}
	if f != nil {
		rows = slices.Concat(rows, planProgress(f.view.Plan), childRows(f.view), processRows(f.view))
	}
	return append(rows, m.queuedRows()...)
}

func (m *model) activityRow(doing string, since time.Time, how string) string {
	doing = terminal.OneLine(doing)
	if took := time.Since(since).Truncate(time.Second); !since.IsZero() && took > 0 {
		doing += " " + took.String()
	}
	return accent.Render(m.spinner.View()) + " " + dim.Render(terminal.JoinParts(doing, how))
}

// planProgress says how far an unfinished plan has got.
func planProgress(plan []runview.PlanStep) []string {
	has := func(status runview.PlanStatus) int {
		return slices.IndexFunc(plan, func(step runview.PlanStep) bool { return step.Status == status })
	}
	at := has(runview.InProgress)
	if at < 0 {
		at = has(runview.Pending)
	}
	if at < 0 {
		return nil
	}
	return labelled(fmt.Sprintf("step %d of %d", at+1, len(plan)), []string{plan[at].Step})
}

func childRows(view *runview.View) []string {
	var tasks []string
	for _, child := range view.Children {
		tasks = append(tasks, cmp.Or(child.Task, path.Base(child.RunID)))
	}
	return labelled("subagent", tasks)
}

func processRows(view *runview.View) []string {
	var commands []string
	for _, process := range view.Processes {
		commands = append(commands, process.Command)
	}
	return labelled("background", commands)
}

// queuedRows shows the messages that the model does not have yet.
func (m *model) queuedRows() []string {
	var texts []string
	if f := m.run; f != nil {
		for _, entry := range f.view.Open {
			if entry.Kind == runview.Message {
				texts = append(texts, entry.Text())
			}
		}
		for i, input := range f.outbox.Waiting() {
			// The event of a message may come before its receipt.
			if input.RequestID == "" && (i > 0 || !slices.Contains(texts, input.Text)) {
				texts = append(texts, input.Text)
			}
		}
	}
	for _, line := range m.entered {
		texts = append(texts, line.text)
	}
	return labelled("queued", texts)
}

// labelled returns a row for each of the first texts, with a label in front.
func labelled(label string, texts []string) (rows []string) {
	for _, text := range texts[:min(len(texts), maxListedRows)] {
		rows = append(rows, "  "+dim.Render(label+":")+" "+terminal.OneLine(clip.Head(text, 1000)))
	}
	if more := len(texts) - len(rows); more > 0 {
		rows = append(rows, dim.Render(fmt.Sprintf("  %s: and %d more", label, more)))
	}
	return rows
}
