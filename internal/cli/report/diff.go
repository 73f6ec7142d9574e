package report

import (
	"slices"

	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/invisible"
)

var diffStyles = map[runview.DiffRole]terminal.Style{
	runview.DiffHeading: terminal.Dim, runview.DiffAdded: terminal.Green, runview.DiffRemoved: terminal.Red,
}

// Diff returns the lines of a unified diff in colour, with its invisible characters escaped.
func Diff(s *terminal.Screen, diff string) (lines []string) {
	for line, role := range runview.DiffRoles(slices.Values(terminal.Lines(invisible.Escape(diff)))) {
		if style, isStyled := diffStyles[role]; isStyled {
			line = s.Paint(style, line)
		}
		lines = append(lines, line)
	}
	return lines
}
