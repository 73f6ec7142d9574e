package trace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/clip"
)

const maxSummaryBytes = 100

// Tree formats a trace as text. Each step has one line, which starts with the number
// of its first event, and a second line if it has an error. The caller must escape
// control characters before printing the text to a terminal.
func Tree(root *Step) string {
	var out strings.Builder
	writeStep(&out, root, "", "")
	return out.String()
}

// writeStep writes a step and its children. It prefixes the step's own line with
// branch, and the lines below it with indent.
func writeStep(out *strings.Builder, s *Step, branch, indent string) {
	parts := []string{s.mark() + " " + s.title(), clip.Line(s.Summary, maxSummaryBytes), strings.Join(s.facts(), " · ")}
	if s.ID != "" && s.Kind != RunStep && s.Kind != NodeStep {
		parts = append(parts, "["+clip.Line(s.ID, maxSummaryBytes)+"]")
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	fmt.Fprintf(out, "%5d %7s  %s%s\n", s.Seq, span(s.duration()), branch, strings.Join(parts, "  "))

	if s.Error != "" && s.Outcome != "exit_status" {
		rail := " "
		if len(s.Steps) > 0 {
			rail = "│"
		}
		fmt.Fprintf(out, "%15s%s%s %s\n", "", indent, rail, clip.Line(s.Error, maxLineBytes))
	}
	for i, child := range s.Steps {
		if i < len(s.Steps)-1 {
			writeStep(out, child, indent+"├─ ", indent+"│  ")
		} else {
			writeStep(out, child, indent+"└─ ", indent+"   ")
		}
	}
}
