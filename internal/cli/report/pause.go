package report

import (
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/model"
)

// Status returns a run's status for a list, with the reason if it is paused.
func Status(run belay.Summary) string {
	if run.Paused != nil && run.Status == harness.Running {
		return "paused (" + run.Paused.Reason + ")"
	}
	return string(run.Status)
}

// Pause says why a run or one of its children is paused, and when it will try again.
func Pause(a *app.App, runID string, pause harness.Pause) []string {
	who, next := "The run", "It is due to try again."
	if pause.RunID != runID {
		who = "Its child " + pause.RunID
	}
	if wait := time.Until(pause.RetryAt).Round(time.Second); wait > 0 {
		next = fmt.Sprintf("It tries again in %v.", wait)
	}
	lines := []string{fmt.Sprintf("%s paused %s: %s", who, terminal.Ago(pause.Since, time.Now()), terminal.OneLine(pause.Detail))}
	if needsLogin(pause) {
		lines = append(lines, loginHint)
	}
	return append(lines, next+" To try now: "+a.ShellCommand("resume", runID))
}

const loginHint = `Save a valid key with "belay login PROVIDER", or export one and resume the run.`

func needsLogin(pause harness.Pause) bool {
	return pause.Reason == string(model.BadKey) && app.UsesLocalHost()
}

// PauseAdvice returns the lines that follow a note that has just closed, if it tells of a pause.
func PauseAdvice(a *app.App, view *runview.View, note *runview.Entry) (lines []string) {
	if note.Pause == nil {
		return nil
	}
	if needsLogin(*note.Pause) {
		lines = append(lines, a.Screen.Paint(terminal.Dim, loginHint))
	}
	if len(view.Pauses) == 1 { // Otherwise the advice came with an earlier pause.
		lines = append(lines, a.Screen.Paint(terminal.Dim, "The run tries again by itself. To try now: "+a.ShellCommand("resume", view.RunID)))
	}
	return lines
}
