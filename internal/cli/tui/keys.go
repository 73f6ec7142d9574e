package tui

import (
	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/suspend"
)

var keyHelp = append([]string{""}, terminal.Table([][]string{
	{"Enter", "Send; while the agent works, steer it"},
	{"Ctrl-J", "Start a new line (also Shift-Enter)"},
	{"Up, Down", "Bring back an earlier message"},
	{"@, Tab", "Complete the name of a file"},
	{"Ctrl-G", "Write the message in $EDITOR"},
	{"Ctrl-O", "Open the last output that is folded"},
	{"Esc", "Interrupt the agent, in a conversation"},
	{"Ctrl-C", "Cancel the run, or clear the editor"},
})...)

const leaveHint = "Press Ctrl-C again, or Ctrl-D, to leave."

// edit makes a change that may affect the editor, and brings the menu up to date.
func (m *model) edit(change func() tea.Cmd) tea.Cmd {
	if m.leaving {
		return nil
	}
	if m.editor.isEmpty() {
		m.editor.noteBeginning(m.answerable())
	}
	return tea.Batch(change(), m.refreshMenu())
}

// paste inserts text. The draft began when the paste did, which may have been a while ago.
func (m *model) paste(text string) tea.Cmd {
	m.hint = ""
	m.editor.insert(text)
	return m.refreshMenu()
}

func (m *model) press(msg tea.KeyPressMsg) tea.Cmd {
	key := msg.String()
	if key == "ctrl+c" {
		return m.pressCtrlC()
	}
	m.hint = ""
	if m.pressInMenu(key) || m.pressInPrompt(key) {
		return nil
	}
	switch {
	case key == "enter":
		m.submit()
	case key == "esc" && m.isWorking() && !m.single:
		return m.interrupt()
	case key == "ctrl+d" && m.editor.isEmpty():
		return m.pressCtrlD()
	case key == "ctrl+g":
		return m.editOutside()
	case key == "ctrl+o":
		m.tasks.Go(func() { m.transcript.openLast(m.ctx) })
	case key == "ctrl+z" && suspend.Possible():
		m.hidden = true
		return tea.Suspend
	default:
		m.editor.press(msg)
	}
	return nil
}

// pressCtrlC stops the most that is going on: the wait for a cancellation, the run, a job, the draft,
// and at last the conversation, which takes a second press.
func (m *model) pressCtrlC() tea.Cmd {
	warned := m.hint == leaveHint
	m.hint = ""
	switch {
	case m.run != nil && m.run.cancelled != nil:
		return m.leave(exit.Cancelled)
	case m.run != nil && m.job != nil:
		return tea.Batch(m.interrupt(), m.cancelRun())
	case m.run != nil:
		return m.interrupt()
	case warned:
		return m.leave(exit.OK)
	case m.job == nil && !m.editor.isEmpty():
		m.editor.take() // The history keeps it.
		return nil
	}
	m.hint = leaveHint
	if m.job != nil {
		return m.interrupt()
	}
	return nil
}

func (m *model) pressCtrlD() tea.Cmd {
	switch {
	case !m.canLeave:
		m.hint = "To leave the run going, type /detach."
	case len(m.entered) > 0:
		m.entered = append(m.entered, draft{text: "/detach"})
	default:
		return m.leave(exit.OK)
	}
	return nil
}
