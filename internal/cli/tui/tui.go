// Package tui is the interactive view of a run or a conversation, built on Bubble Tea.
//
// It draws inline, in two parts:
//
//   - The transcript holds what is finished. The [printer] writes each part of it once, into the
//     terminal's own scrollback, and nothing changes it afterwards.
//   - The frame is below the transcript, and is redrawn. It holds what is under way, the editor
//     and the status line. Text that a retry takes back has only ever been in the frame.
//
// All state is in the [model], which only Bubble Tea's event loop touches. Anything that could
// wait runs in another goroutine, and comes back as an [update].
package tui

import (
	"context"
	"io"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
)

// hangupTimeout is how long after losing the terminal the command waits for SIGHUP.
const hangupTimeout = time.Second

// Options says how to follow a single run.
type Options struct {
	// After is the sequence number of the last event to skip.
	After int64
	// Attached is set if another command has started the run. The view then repeats the task, and
	// Ctrl-D leaves it.
	Attached bool
}

// Follow shows a run until it ends, and lets the user answer and steer it. It returns the error
// that the command should end with. The screen must have a terminal.
func Follow(ctx context.Context, a *app.App, run *belay.Run, options Options) error {
	info, err := run.Info(ctx)
	if err != nil {
		return err
	}
	m := newModel(ctx, a, conversation.Of(ctx, a, run))
	m.single, m.canLeave = true, options.Attached
	m.hasKeyboard = m.hasKeyboard && !info.Status.Finished()
	m.begin = func() tea.Cmd {
		return m.follow(&following{run: run, view: runview.New(run.ID()), taskShown: !options.Attached}, options.After)
	}
	if err := m.show(); err != nil {
		return err
	}
	m.run.undelivered = append(m.run.undelivered, m.takeUnsent()...)
	result, _, err := m.ending().Print(ctx, a, run)
	if err != nil {
		return err
	}
	return exit.ForResult(result)
}

// Converse holds a conversation until the user leaves. It returns the error that the command
// should end with. The screen must have a terminal.
func Converse(ctx context.Context, a *app.App, c *conversation.Conversation) error {
	m := newModel(ctx, a, c)
	m.canLeave = true
	m.begin = func() tea.Cmd { return tea.Batch(m.showSession(), m.loadRecentMessages(), m.pollSession()) }
	return m.show()
}

// show runs the view until it leaves, and restores the terminal. It returns the reason for leaving,
// which is nil only if a single run has ended.
func (m *model) show() error {
	outer := m.ctx
	ctx, stop := context.WithCancel(outer)
	defer stop()
	m.ctx = ctx

	var input io.Reader
	if m.hasKeyboard {
		input = m.app.Stdin
	}
	m.program = tea.NewProgram(m, tea.WithInput(input), tea.WithOutput(m.tty), tea.WithoutSignalHandler())
	interrupts, restoreSignals := m.app.Signals.Divert()
	defer restoreSignals()
	go m.forwardSignals(interrupts)
	ended := make(chan struct{})
	go m.printer.run(ended, m.program)

	restoreScreen := m.app.Redirect(m.printer)
	_, err := m.program.Run()
	close(ended)
	stop()
	m.tasks.Wait()
	restoreScreen()
	if err != nil {
		// A terminal that is closed fails first, and sends its signal next.
		select {
		case <-outer.Done():
			err = context.Cause(outer)
		case <-time.After(hangupTimeout):
		}
		m.reason = err
	}
	m.reportLeaving()
	return m.reason
}

// forwardSignals passes on the signals that would otherwise end the command.
func (m *model) forwardSignals(interrupts <-chan struct{}) {
	for {
		select {
		case <-interrupts:
			m.program.Send(update(m.pressCtrlC))
		case <-m.ctx.Done():
			m.program.Send(update(func() tea.Cmd { return m.leave(context.Cause(m.ctx)) }))
			return
		}
	}
}

// reportLeaving tells the user what happens to a run that is no longer followed, and how to
// return to the session.
func (m *model) reportLeaving() {
	f := m.run
	switch {
	case f == nil || f.ended:
	case f.cancelled == nil:
		for _, input := range f.outbox.Waiting() {
			m.app.Screen.Warn("the run may not have received %q", terminal.Shorten(input.Text, 60))
		}
		report.LeftGoing(m.app, f.run)
	default:
		if err := f.cancelled(); err != nil {
			report.CancelFailed(m.app, f.run, err)
		}
	}
	if m.reason != nil {
		for _, line := range m.entered {
			m.app.Screen.Warn("%q was not sent", terminal.Shorten(line.text, 60))
		}
	}
	if !m.single && m.lastRunID != "" {
		m.app.Screen.Note("To reopen this session: %s", m.app.ShellCommand("sessions", m.conversation.Settings().Session))
	}
}
