package tui

import (
	"context"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/report"
)

const (
	// reopenedEntries is how much of a session is printed when it is reopened.
	reopenedEntries = 200
	// pollInterval is how often an idle conversation looks for a run that another terminal has started.
	pollInterval = time.Second
)

// showSession prints the end of the conversation's session, and follows its last run if that is going.
func (m *model) showSession() tea.Cmd {
	m.lastRunID, m.usage = "", newUsage()
	return m.startJob("Opening the session", func(context.Context) update {
		history, err := m.conversation.History(m.ctx, reopenedEntries)
		return func() tea.Cmd {
			if err != nil {
				return m.leave(err)
			}
			return tea.Batch(m.printHistory(history), m.loadCosts())
		}
	})
}

func (m *model) printHistory(history conversation.History) tea.Cmd {
	if history.Omitted {
		m.app.Screen.Note("Earlier messages are not shown. To list their runs: %s", m.app.ShellCommand("list", "--session", m.conversation.Settings().Session))
	}
	for _, past := range history.Runs {
		m.lastRunID = past.Run.ID()
		m.usage.note(past.View)
		m.printer.printLater(func(width int) (lines []string) {
			for _, entry := range past.Entries {
				lines = append(lines, m.transcript.format(part{run: past.Run, entry: entry}, width)...)
			}
			return lines
		})
		if past.Info.Result == nil {
			return m.follow(&following{run: past.Run, view: past.View}, past.Info.LastSeq)
		}
		if past.Info.Result.Status != harness.Completed {
			m.printer.print(report.LastLine(m.app.Screen, past.Info))
		}
	}
	return nil
}

// loadCosts reads what the session's runs have cost. An error leaves the figure too low.
func (m *model) loadCosts() tea.Cmd {
	costs := m.usage.costs
	return inBackground(func() update {
		loaded, _ := m.conversation.Usage(m.ctx)
		return func() tea.Cmd {
			for id, cost := range loaded.Costs {
				costs[id] = max(costs[id], cost)
			}
			return nil
		}
	})
}

// loadRecentMessages fills the editor's history. An error leaves it empty.
func (m *model) loadRecentMessages() tea.Cmd {
	return inBackground(func() update {
		messages, _ := m.conversation.RecentMessages(m.ctx)
		return func() tea.Cmd {
			m.editor.history.addOlder(messages)
			return nil
		}
	})
}

// pollSession keeps looking for a run that another terminal has started in the session.
func (m *model) pollSession() tea.Cmd {
	return after(pollInterval, func() tea.Cmd {
		if m.isWorking() {
			return m.pollSession()
		}
		session, lastID := m.conversation.Settings().Session, m.lastRunID
		return inBackground(func() update {
			run, err := m.conversation.RunAfter(m.ctx, lastID)
			return func() tea.Cmd {
				isCurrent := !m.isWorking() && !m.leaving && m.lastRunID == lastID && m.conversation.Settings().Session == session
				if err != nil || run == nil || !isCurrent {
					return m.pollSession()
				}
				return tea.Batch(m.followNew(run, false), m.pollSession())
			}
		})
	})
}
