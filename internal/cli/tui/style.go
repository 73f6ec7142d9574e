package tui

import (
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
)

// The styles use only the terminal's own 16 colours, and set no background. The user's theme then
// keeps them readable on light and dark backgrounds alike.
var (
	plain   = lipgloss.NewStyle()
	bold    = plain.Bold(true)
	dim     = plain.Faint(true)
	thought = dim.Italic(true)
	accent  = plain.Foreground(lipgloss.Cyan)
	good    = plain.Foreground(lipgloss.Green)
	caution = plain.Foreground(lipgloss.Yellow)
)

// paint returns the lines, each indented and in a style.
func paint(indent string, style lipgloss.Style, lines []string) []string {
	painted := make([]string, len(lines))
	for i, line := range lines {
		painted[i] = indent + style.Render(line)
	}
	return painted
}

// last returns at most the last n items.
func last[T any](items []T, n int) []T { return items[max(0, len(items)-max(n, 0)):] }

// trimPadding removes the spaces at the end of a line that may have styles.
func trimPadding(line string) string {
	text := strings.TrimRight(ansi.Strip(line), " ")
	if text == "" {
		return ""
	}
	return ansi.Truncate(line, ansi.StringWidth(text), "")
}
