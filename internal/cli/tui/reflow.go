package tui

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

// reflowVariables are set by terminals that wrap their existing rows again when they are narrowed.
// Others, such as xterm, cut the rows. A program cannot ask which kind it has.
var reflowVariables = []string{
	"TMUX", "ZELLIJ", "TERM_PROGRAM", "VTE_VERSION", "KONSOLE_VERSION", "KITTY_WINDOW_ID", "ALACRITTY_WINDOW_ID", "WT_SESSION", "TERMINAL_EMULATOR",
}

// eraseReflowed erases the frame after the terminal has shrunk. Bubble Tea would miss the rows that
// the frame has gained by wrapping. On an unknown terminal it does nothing, because a leftover row is
// better than erasing part of the transcript.
func (m *model) eraseReflowed(width, height int) {
	if width >= m.width && height >= m.height || !slices.ContainsFunc(reflowVariables, func(name string) bool { return os.Getenv(name) != "" }) {
		return
	}
	rows := strings.Split(m.drawn.Content, "\n")
	cursor := cmp.Or(m.drawn.Cursor, tea.NewCursor(0, len(rows)-1))
	above := cursor.X / width
	for _, row := range rows[:cursor.Y] {
		above += 1 + max(0, ansi.StringWidth(row)-1)/width
	}
	// When the screen is erased from its top, tmux copies it into the scrollback. So erase row by row,
	// and keep the frame off the top row. Then put the cursor back where Bubble Tea believes it is.
	erase := ansi.EraseScreenBelow + "\r" + ansi.EraseLineRight + strings.Repeat(ansi.CursorUp(1)+ansi.EraseLineRight, above)
	_, _ = io.WriteString(m.tty, erase+strings.Repeat(ansi.CursorDown(1), cursor.Y)) // A failure to draw cannot be reported anywhere.
	m.printer.print("")
}
