package report

import (
	"strings"

	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/text/invisible"
)

// Diff returns the lines of a unified diff in colour, with its invisible characters escaped.
func Diff(s *terminal.Screen, diff string) []string {
	lines := terminal.Lines(invisible.Escape(diff))
	inHunk := false
	for i, line := range lines {
		inHunk = strings.HasPrefix(line, "@@") || inHunk && !strings.HasPrefix(line, "diff ")
		switch {
		case !inHunk, strings.HasPrefix(line, "@@"):
			lines[i] = s.Paint(terminal.Dim, line)
		case strings.HasPrefix(line, "+"):
			lines[i] = s.Paint(terminal.Green, line)
		case strings.HasPrefix(line, "-"):
			lines[i] = s.Paint(terminal.Red, line)
		}
	}
	return lines
}
