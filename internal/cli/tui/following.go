package tui

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
)

// following is the state of the run that is being followed.
type following struct {
	run  *belay.Run
	view *runview.View
	// mode is the run's own approval mode. It is empty until it has been read.
	mode approvals.Mode
	// taskShown and answerShown are set if the transcript has those already.
	taskShown, answerShown bool
	liveReply              liveReply

	requests requests
	outbox   conversation.Outbox
	// steered holds the messages that this terminal has sent to the run.
	steered []string
	// undelivered holds the messages that came too late for this run.
	undelivered []string

	// cancelled is nil until the user cancels. It then waits for the result of the cancellation.
	cancelled func() error
	// leaveAtEnd is set if the user has asked to leave once the run has ended.
	leaveAtEnd bool
	// ended is set once the run's last event has been applied.
	ended bool
}

// follow starts to show the events of a run that come after the one numbered after.
func (m *model) follow(f *following, after int64) tea.Cmd {
	m.run, m.lastRunID = f, f.run.ID()
	m.tasks.Go(func() {
		err := m.watch(f, after)
		m.program.Send(update(func() tea.Cmd {
			if err != nil {
				return m.leave(report.ExplainGap(err))
			}
			f.ended = true
			return nil
		}))
	})
	return inBackground(func() update {
		settings, err := f.run.Settings(m.ctx)
		return func() tea.Cmd {
			if err == nil { // A reviewer cannot read the settings, and a child run has none.
				f.mode = cmp.Or(settings.Approve, approvals.AskAlways)
			}
			return nil
		}
	})
}

// watch passes a run's events to the event loop, no faster than the terminal takes them.
func (m *model) watch(f *following, after int64) error {
	info, err := f.run.Info(m.ctx)
	if err != nil {
		return err
	}
	if !info.Status.Finished() {
		defer m.app.Attend(m.ctx, f.run)()
	}
	for batch, err := range runview.Watch(m.ctx, f.run, after) {
		if err != nil {
			return cmp.Or(context.Cause(m.ctx), err)
		}
		m.program.Send(update(func() tea.Cmd { return m.apply(f, batch) }))
		select {
		case <-m.printer.drained():
		case <-m.ctx.Done():
		}
	}
	return nil
}

func (m *model) apply(f *following, batch runview.Batch) tea.Cmd {
	if m.leaving {
		return nil
	}
	for _, event := range batch.Events {
		changes, err := f.view.Apply(event)
		if err != nil {
			return m.leave(err)
		}
		for _, change := range changes {
			if change.Step == runview.Closes && !change.Entry.Discarded {
				m.printEntry(f, change.Entry)
			}
		}
	}
	m.usage.note(f.view)
	f.requests.pending = batch.Pending
	return m.showRequests(f)
}

func (m *model) printEntry(f *following, entry *runview.Entry) {
	if entry.Kind == runview.Task && m.single {
		m.printer.print(report.RunHeading(m.app.Screen, f.view))
	}
	if entry.Kind == runview.Task && f.taskShown || entry.IsRefusal {
		return
	}
	if entry.IsAnswer {
		// Otherwise the end of the run writes the answer to standard output.
		f.answerShown = m.conversation.Settings().OutputSchema == nil && (m.app.AnswersOnScreen() || !m.single)
		if !f.answerShown {
			return
		}
	}
	part := part{run: f.run, entry: entry, diffShown: f.requests.showedCall(entry)}
	m.printer.printLater(func(width int) []string { return m.transcript.format(part, width) })
	if advice := report.PauseAdvice(m.app, f.view, entry); advice != nil {
		m.printer.print(advice...)
	}
}

// sendNext starts to send the oldest input in the outbox, unless one is being sent.
func (m *model) sendNext() tea.Cmd {
	f := m.run
	send := f.outbox.Next(m.ctx, f.run)
	if send == nil {
		return nil
	}
	return inBackground(func() update {
		sent := send()
		return func() tea.Cmd {
			f.outbox.Done()
			switch {
			case sent.Err == nil:
			case sent.CameTooLate():
				f.undelivered = append(f.undelivered, sent.Text)
			default:
				m.app.Screen.Warn("%q was not taken: %v", terminal.Shorten(sent.Text, 60), sent.Err)
				f.requests.reopen(sent.RequestID)
			}
			return m.showRequests(f)
		}
	})
}

// cancelRun asks the run to stop.
func (m *model) cancelRun() tea.Cmd {
	f := m.run
	if f.cancelled != nil || f.ended {
		return nil
	}
	cancelled := sync.OnceValue(func() error { return app.Cancel(m.ctx, f.run) })
	f.cancelled = cancelled
	return inBackground(func() update {
		err := cancelled()
		return func() tea.Cmd {
			if err != nil && (m.single || f.leaveAtEnd) {
				return m.leave(exit.Cancelled)
			} else if err != nil && !m.leaving {
				f.cancelled = nil
				report.CancelFailed(m.app, f.run, err)
			}
			return nil
		}
	})
}

// ending returns the way to report the end of the run.
func (m *model) ending() report.Ending {
	answerShown := m.run.answerShown
	return report.Ending{InConversation: !m.single, Undelivered: m.run.undelivered, Draw: func(answer string) []string {
		if answerShown {
			return nil
		}
		width, _ := m.app.Screen.Size()
		return formatReply(m.app.Screen, answer, width)
	}}
}

// finishRun reports the end of the run, once it has accepted or refused every input.
func (m *model) finishRun() tea.Cmd {
	f := m.run
	if !f.ended || len(f.outbox.Waiting()) > 0 || m.job != nil || m.leaving {
		return nil
	}
	if m.single {
		return m.leave(nil)
	}
	ending := m.ending()
	m.run = nil
	return m.startJob("Finishing", func(context.Context) update {
		result, unread, err := ending.Print(m.ctx, m.app, f.run)
		return func() tea.Cmd {
			if err != nil {
				m.app.Screen.Error(err)
			}
			// Each terminal that follows the run takes back only its own messages.
			unread = slices.DeleteFunc(unread, func(text string) bool { return !slices.Contains(f.steered, text) })
			switch {
			case f.leaveAtEnd:
				report.WarnUnread(m.app.Screen, unread)
				return m.leave(exit.OK)
			case result.Status == harness.Completed && len(unread) > 0 && f.cancelled == nil:
				return m.send(strings.Join(unread, "\n"))
			}
			m.editor.restore(unread...)
			return nil
		}
	})
}
