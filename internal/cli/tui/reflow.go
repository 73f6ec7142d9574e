package tui

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// reflowVariables are set by terminals that wrap their existing rows again when they are narrowed.
// Others, such as xterm, cut the rows. A program cannot ask which kind it has.
var reflowVariables = []string{
	"TMUX", "ZELLIJ", "TERM_PROGRAM", "VTE_VERSION", "KONSOLE_VERSION", "KITTY_WINDOW_ID", "ALACRITTY_WINDOW_ID", "WT_SESSION", "TERMINAL_EMULATOR",
}

// undoReflow moves the cursor up by the rows that the frame has gained from a narrower terminal.
// Bubble Tea then erases the whole frame, and not only its end. On an unknown terminal it does
// nothing, because a leftover row is better than erasing part of the transcript.
func (m *model) undoReflow(width int) {
	if width >= m.width || !slices.ContainsFunc(reflowVariables, func(name string) bool { return os.Getenv(name) != "" }) {
		return
	}
	rows, gained := strings.Split(m.drawn.Content, "\n"), 0
	above := rows[:len(rows)-1]
	if cursor := m.drawn.Cursor; cursor != nil {
		above, gained = rows[:cursor.Y], cursor.X/width
	}
	for _, row := range above {
		gained += max(0, ansi.StringWidth(row)-1) / width
	}
	if gained > 0 {
		_, _ = io.WriteString(m.tty, ansi.CursorUp(gained)) // A failure to draw cannot be reported anywhere.
	}
}
