package console

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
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
	// Class is "added", "removed", "heading" or empty.
	Class, Text string
}

// diffLines returns the lines of a diff, with its invisible characters escaped.
func diffLines(diff string) (lines []diffLine) {
	inHunk := false
	for line := range strings.Lines(invisible.Escape(diff)) {
		inHunk = strings.HasPrefix(line, "@@") || inHunk && !strings.HasPrefix(line, "diff ")
		class := map[byte]string{'+': "added", '-': "removed", '@': "heading"}[line[0]]
		if !inHunk {
			class = "heading"
		}
		lines = append(lines, diffLine{class, line})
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
