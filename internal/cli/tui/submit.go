package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/dustin/go-humanize"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/runview"
	llm "github.com/belay/belay/model"
)

// job is work that the next entered line must wait for.
type job struct {
	doing  string
	began  time.Time
	cancel context.CancelFunc
}

// startJob runs work in another goroutine, and then applies the update that it returns. The
// user can cancel the work's context.
func (m *model) startJob(doing string, work func(context.Context) update) tea.Cmd {
	ctx, cancel := context.WithCancel(m.ctx)
	m.job = &job{doing: doing, began: time.Now(), cancel: cancel}
	m.tasks.Go(func() {
		apply := work(ctx)
		m.program.Send(update(func() tea.Cmd {
			defer cancel()
			m.job = nil
			return apply()
		}))
	})
	return nil
}

// submit takes the text out of the editor, unless it cannot be sent.
func (m *model) submit() {
	switch text := m.editor.text(); {
	case strings.TrimSpace(text) == "":
	case harness.ValidateInput(llm.NewMessage(llm.User, text).Parts...) != nil:
		m.app.Screen.Error(fmt.Errorf("the message is too long, as the limit is %s: save the text in a file, and name that with @", humanize.IBytes(harness.MaxInputBytes)))
	default:
		m.entered = append(m.entered, m.editor.take())
	}
}

// takeUnsent empties the editor and the queue of entered lines, and returns what they held.
func (m *model) takeUnsent() (texts []string) {
	for _, line := range append(m.entered, m.editor.take()) {
		if strings.TrimSpace(line.text) != "" {
			texts = append(texts, line.text)
		}
	}
	m.entered = nil
	return texts
}

// handle acts on a line that the user has entered.
func (m *model) handle(line draft) tea.Cmd {
	name, _, isCommand := conversation.Split(line.text)
	if !isCommand || line.picked {
		if cmd, answered := m.answer(line); answered {
			return cmd
		}
		return m.send(strings.TrimSpace(line.text))
	}
	var going *belay.Run
	if m.run != nil {
		going = m.run.run
	}
	m.printer.printLater(func(width int) []string { return m.transcript.echo(line.text, width) })
	return m.startJob("Running /"+name, func(ctx context.Context) update {
		outcome, err := m.conversation.Interpret(ctx, line.text, going)
		return func() tea.Cmd {
			if err != nil {
				m.app.Screen.Error(cmp.Or(interruption(ctx), err))
				return nil
			}
			return m.act(outcome)
		}
	})
}

// interruption returns an error to show if the user has cancelled a job's context, and otherwise nil.
func interruption(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return errors.New("interrupted")
}

// act does what a command has asked for.
func (m *model) act(outcome conversation.Outcome) tea.Cmd {
	switch {
	case outcome.Cancel && m.run != nil:
		m.run.leaveAtEnd = true
		return m.cancelRun()
	case outcome.Leave:
		return m.leave(exit.OK)
	case outcome.Switched:
		m.app.Screen.Note("%s", m.conversation.Heading())
		return m.showSession()
	case outcome.Started != nil:
		return m.followNew(outcome.Started, true)
	case outcome.Choose != nil && m.editor.isEmpty():
		m.editor.replace("/" + outcome.Choose.Name + " ")
		return m.refreshMenu()
	case outcome.Message != "":
		return m.send(outcome.Message)
	}
	return nil
}

// send steers the run that is going, or else starts one.
func (m *model) send(text string) tea.Cmd {
	if f := m.run; f != nil {
		f.steered = append(f.steered, text)
		f.outbox.Add(conversation.Steering(text))
		return nil
	}
	m.printer.printLater(func(width int) []string { return m.transcript.echo(text, width) })
	return m.startJob("Starting", func(ctx context.Context) update {
		run, err := m.conversation.Send(ctx, text)
		return func() tea.Cmd {
			if err != nil {
				m.app.Screen.Error(cmp.Or(interruption(ctx), err))
				m.editor.restore(text)
				return nil
			}
			followed := m.followNew(run, true)
			if ctx.Err() != nil && m.ctx.Err() == nil { // The user interrupted too late to keep it from starting.
				return tea.Batch(followed, m.cancelRun())
			}
			return followed
		}
	})
}

// followNew follows a run from its first event.
func (m *model) followNew(run *belay.Run, taskShown bool) tea.Cmd {
	return m.follow(&following{run: run, view: runview.New(run.ID()), taskShown: taskShown}, 0)
}

// interrupt stops the job that is under way, or else the run. Lines that wait go back to the editor.
func (m *model) interrupt() tea.Cmd {
	if len(m.entered) > 0 {
		m.editor.restore(m.takeUnsent()...)
	}
	if m.job != nil {
		m.job.cancel()
		return nil
	}
	return m.cancelRun()
}
