package tui

import (
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

const maxEditorRows = 12

// frameRows is the greatest height of the frame.
func (m *model) frameRows() int { return max(2, m.height-rowsForPrinting(m.height)) }

func (m *model) resize(width, height int) {
	m.width, m.height = width, height
	m.editor.area.MaxHeight = max(1, min(maxEditorRows, m.frameRows()/2))
	m.editor.area.SetWidth(width - 1)
}

// View implements [tea.Model]. From the top, the frame holds the work in progress, what the run is
// doing or asking, the editor, and the status line or a menu.
func (m *model) View() tea.View {
	m.drawn = tea.NewView("")
	if m.leaving || m.hidden {
		return m.drawn
	}
	var editor []string
	if m.hasKeyboard {
		m.editor.area.Placeholder = m.placeholder()
		editor = strings.Split(m.editor.area.View(), "\n")
	}
	below := []string{m.statusLine()}
	if m.menu.isOpen() {
		below = m.menu.rows(m.width-1, m.frameRows()-len(editor)-2)
	}
	room := m.frameRows() - len(editor) - len(below)
	state := last(m.stateRows(), room)
	above := slices.Concat(last(m.liveRows(), room-len(state)), state)

	rows := slices.Concat(above, editor, below)
	for i, row := range rows {
		// A row that fills the terminal, even with spaces, would wrap if the terminal were narrowed.
		rows[i] = trimPadding(ansi.Truncate(row, m.width-1, "…"))
	}
	m.drawn.Content = strings.Join(rows, "\n")
	if !m.app.Screen.HasColour() {
		m.drawn.Content = ansi.Strip(m.drawn.Content)
	}
	if m.hasKeyboard {
		m.drawn.Cursor = m.editor.area.Cursor()
		m.drawn.Cursor.Y += len(above)
	}
	return m.drawn
}

func (m *model) placeholder() string {
	switch p := m.prompt(); {
	case p != nil && len(p.options) > 0:
		return "Type your choice, or select it with ↑ and ↓"
	case p != nil:
		return ""
	case m.run != nil:
		return "Type to steer"
	case m.job != nil:
		return ""
	}
	return "Type a task, or /help"
}
