package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
)

// RunHeading names a run, its harness and its workspace.
func RunHeading(s *terminal.Screen, view *runview.View) string {
	return s.Paint(terminal.Dim, terminal.OneLine(terminal.JoinParts("run "+view.RunID, view.Start.Harness, view.Start.Workspace)))
}

// ChildLabel returns what goes in front of each line of a child of the root run. For the root
// itself, it returns "".
func ChildLabel(s *terminal.Screen, rootID, runID string) string {
	child, isChild := strings.CutPrefix(runID, rootID+"/")
	if !isChild {
		return ""
	}
	return s.Paint(terminal.Cyan, "["+terminal.OneLine(child)+"] ")
}

var toneStyles = map[runview.Tone]terminal.Style{
	runview.Neutral: terminal.Dim, runview.Good: terminal.Green, runview.Caution: terminal.Yellow, runview.Bad: terminal.Red,
}

// Note returns the line of a note.
func Note(s *terminal.Screen, note *runview.Entry) string {
	return s.Paint(toneStyles[note.Tone], terminal.OneLine(note.Text()))
}

// NodeHeading returns the line of a graph's node that is running.
func NodeHeading(s *terminal.Screen, node *runview.Entry) string {
	return s.Paint(terminal.Dim, "▸ "+terminal.OneLine(node.Text()))
}

// CallHeading returns the line that names a tool call.
func CallHeading(s *terminal.Screen, call *runview.Call) string {
	return strings.TrimSpace(s.Paint(terminal.Bold, "● "+terminal.OneLine(cmp.Or(call.Name, "…"))) + " " + terminal.OneLine(call.Summary))
}

// CallFailure returns the line that says how a tool call failed, if it did.
func CallFailure(s *terminal.Screen, call *runview.Call) []string {
	switch result := call.Result; {
	case result == nil:
	case result.Error != nil:
		return []string{"  " + s.Paint(terminal.Red, "✗ "+terminal.Shorten(result.Error.Message, 300))}
	case result.ExitCode != nil && *result.ExitCode != 0:
		return []string{"  " + s.Paint(terminal.Red, fmt.Sprint("✗ exit status ", *result.ExitCode))}
	}
	return nil
}
