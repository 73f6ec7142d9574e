package follow

import (
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/model"
)

// DescribePause says why a run or one of its children is paused, and when it will try again.
func DescribePause(a *app.App, runID string, pause harness.Pause) []string {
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

func (v *view) runPaused(event harness.Event, pause harness.Pause) {
	v.remark(event, terminal.Yellow, "Paused: %s", pause.Detail)
	if needsLogin(pause) {
		v.remark(event, terminal.Dim, "%s", loginHint)
	}
	if len(v.paused) == 0 {
		v.remark(event, terminal.Dim, "The run tries again by itself. To try now: %s", v.resumeCommand)
	}
	v.paused[event.RunID] = pause.Reason
}

func (v *view) runResumed(event harness.Event, pause harness.Pause) {
	delete(v.paused, event.RunID)
	v.remark(event, terminal.Green, "Resumed after %s", terminal.Duration(event.Time.Sub(pause.Since)))
}

// isWorking reports whether a model call or a tool call is under way in a run that is not paused.
func (v *view) isWorking() bool {
	return slices.ContainsFunc(v.active, func(a *activity) bool {
		return a.event.Type != harness.NodeStarted && v.paused[a.event.RunID] == ""
	})
}
