package console

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/invisible"
	"github.com/belay/belay/internal/text/screen"
)

// maxOutputBytes is how much of the end of a tool's output a page shows.
const maxOutputBytes = 16 << 10

// outputText returns the end of a tool's output, as a terminal would have shown it.
func outputText(output string) string {
	tail := clip.Tail(output, maxOutputBytes)
	if len(tail) < len(output) {
		tail = "…" + tail
	}
	return strings.TrimRight(screen.Render(tail), "\n")
}

// indented returns JSON in the form in which a person edits it.
func indented(value json.RawMessage) string {
	var text bytes.Buffer
	if json.Indent(&text, value, "", "  ") != nil {
		return string(value)
	}
	return text.String()
}

// diffLine is a line of a unified diff.
type diffLine struct {
	Class runview.DiffRole
	Text  string
}

// diffLines returns the lines of a diff, with its invisible characters escaped.
func diffLines(diff string) (lines []diffLine) {
	for line, role := range runview.DiffRoles(strings.Lines(invisible.Escape(diff))) {
		lines = append(lines, diffLine{role, line})
	}
	return lines
}

// statusOf returns a run's status, or "paused".
func statusOf(run belay.Summary) string {
	if run.Paused != nil && run.Status == harness.Running {
		return belay.InboxPaused
	}
	return string(run.Status)
}
