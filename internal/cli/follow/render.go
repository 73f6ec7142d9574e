package follow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/toolname"
	"github.com/belay/belay/model"
)

// renderers says how to show each type of event. Others are not shown.
var renderers = map[harness.EventType]renderer{
	harness.RunStarted:      decoded((*view).runStarted),
	harness.RunFinished:     decoded((*view).runFinished),
	harness.RunPaused:       decoded((*view).runPaused),
	harness.RunResumed:      decoded((*view).runResumed),
	harness.ModelStarted:    decoded((*view).modelStarted),
	harness.TextDelta:       decoded(func(v *view, e harness.Event, delta harness.Delta) { v.activity(e, delta.CallID).add(delta.Text) }),
	harness.ModelRetrying:   decoded((*view).modelRetrying),
	harness.ModelFinished:   decoded((*view).modelFinished),
	harness.ToolStarted:     decoded((*view).toolStarted),
	harness.ToolOutput:      decoded((*view).toolOutput),
	harness.ToolFinished:    decoded((*view).toolFinished),
	harness.ApprovalDecided: decoded((*view).approvalDecided),
	harness.EffectResolved: decoded(func(v *view, e harness.Event, d harness.Decision) {
		v.remark(e, terminal.Dim, "Resolved as %q by %s", cmp.Or(string(d.As), "unknown"), d.By)
	}),
	harness.InputReceived: decoded((*view).inputReceived),
	harness.InputRejected: decoded(func(v *view, e harness.Event, in harness.Input) {
		v.remark(e, terminal.Yellow, "Refused the %s signal: %s", in.Mode, cmp.Or(in.Message, in.Reason))
	}),
	harness.ContextCompacted: decoded(func(v *view, e harness.Event, c harness.Compaction) {
		v.remark(e, terminal.Dim, "Summarised %s: from %s to %s", english.Plural(c.Messages, "message", ""), terminal.Number(c.TokensBefore), english.Plural(c.TokensAfter, "token", ""))
	}),
	harness.CompletionDecided: decoded((*view).completionDecided),
	harness.Warning: decoded(func(v *view, e harness.Event, n harness.Notice) {
		v.remark(e, terminal.Yellow, "warning: %s", n.Message)
	}),
	harness.NodeStarted:  decoded((*view).nodeStarted),
	harness.NodeFinished: decoded((*view).nodeFinished),
	harness.PlanRevised: decoded(func(v *view, e harness.Event, plan harness.PlanRevision) {
		v.remark(e, terminal.Dim, "Plan, version %d: %s", plan.Version, terminal.Shorten(strings.Join(plan.Steps, ", "), 300))
	}),
}

func (v *view) runStarted(event harness.Event, start harness.RunStart) {
	switch {
	case !v.isRoot(event):
		v.remark(event, terminal.Dim, "started: %s", terminal.Shorten(start.Task, 100))
	case !v.quietStart:
		v.remark(event, terminal.Dim, "%s", terminal.JoinParts("run "+event.RunID, start.Harness, start.Workspace))
	}
}

func (v *view) runFinished(event harness.Event, result harness.Result) {
	v.active = slices.DeleteFunc(v.active, func(a *activity) bool { return a.event.RunID == event.RunID })
	delete(v.paused, event.RunID)
	if !v.isRoot(event) {
		v.remark(event, terminal.Dim, "%s", terminal.JoinParts(string(result.Status), result.Error))
		return
	}
	if strings.TrimSpace(v.held) == strings.TrimSpace(terminal.Clean(result.Text)) {
		v.held = ""
	}
	v.release()
}

func (v *view) modelStarted(event harness.Event, call harness.ModelCall) {
	if v.isRoot(event) && speaks(call) {
		v.release()
	}
	v.end(event, call.CallID)
	v.activity(event, call.CallID).doing = "Asking " + modelLabel(call.Model)
}

// speaks reports whether a call's text is meant for the user.
func speaks(call harness.ModelCall) bool {
	return call.Purpose == model.ForAgent || call.Purpose == model.ForFinishing
}

// modelLabel shortens a script's path to its file.
func modelLabel(name string) string {
	return terminal.OneLine(providers.Label(name))
}

func (v *view) modelRetrying(event harness.Event, retry harness.ModelRetry) {
	v.end(event, retry.CallID)
	before := v.failure
	v.failure = failure{call: retry.CallID, told: retry.Error}
	switch {
	case retry.Final: // The run's result, or a warning, reports the last failure.
	case v.paused[event.RunID] != "": // The pause has said what is wrong.
	case before == v.failure:
		v.remark(event, terminal.Yellow, "Trying the model again.")
	case before.call != retry.CallID && retry.Kind == model.Unreachable:
		// The next try is immediate and often the last, and its failure will give the full error.
		v.failure.told = ""
		v.remark(event, terminal.Yellow, "Trying the model again: it cannot be reached.")
	default:
		v.remark(event, terminal.Yellow, "Trying the model again: %s", retry.Error)
	}
}

func (v *view) modelFinished(event harness.Event, reply harness.ModelReply) {
	v.end(event, reply.CallID)
	switch text := terminal.Clean(reply.Text); {
	case !speaks(reply.ModelCall), strings.TrimSpace(text) == "":
	case v.isRoot(event) && len(reply.ToolCalls) == 0:
		v.held = text
	default:
		v.print(event, terminal.Lines(text)...)
	}
}

func (v *view) toolHeading(name, summary string) string {
	return strings.TrimSpace(v.screen.Paint(terminal.Bold, "● "+terminal.OneLine(name)) + " " + terminal.OneLine(summary))
}

func (v *view) toolStarted(event harness.Event, start harness.ToolStart) {
	a := v.activity(event, start.CallID)
	a.heading, a.doing = v.toolHeading(start.Name, start.Summary), "Running "+terminal.OneLine(start.Name)
	if !v.screen.CanRedraw() {
		v.print(event, a.heading)
	}
}

func (v *view) toolOutput(event harness.Event, delta harness.Delta) {
	a := v.activity(event, delta.CallID)
	a.heading = cmp.Or(a.heading, v.toolHeading("…", "")) // The call started before the first event shown.
	if v.screen.CanRedraw() {
		a.add(delta.Text)
		return
	}
	a.text += a.stripper.Strip(delta.Text)
	whole := strings.LastIndex(a.text, "\n") + 1
	if len(a.text)-whole > tailBytes {
		whole = len(a.text)
	}
	if whole > 0 {
		v.print(event, terminal.Indent("  ", strings.Split(strings.TrimSuffix(a.text[:whole], "\n"), "\n"))...)
		a.text = a.text[whole:]
	}
}

func (v *view) toolFinished(event harness.Event, result harness.ToolResult) {
	a := v.end(event, result.CallID)
	if result.Name == toolname.UpdatePlan && result.OK {
		a.add(result.Preview)
	}
	var rows []string
	switch {
	case a.heading == "":
		rows = []string{v.toolHeading(result.Name, result.Summary)}
	case v.screen.CanRedraw():
		rows = v.toolRows(a)
	default:
		rows = terminal.Indent("  ", terminal.Lines(a.text))
	}
	if result.Error != nil {
		rows = append(rows, "  "+v.screen.Paint(terminal.Red, "✗ "+terminal.Shorten(result.Error.Message, 300)))
	} else if code := result.ExitCode; code != nil && *code != 0 {
		rows = append(rows, "  "+v.screen.Paint(terminal.Red, fmt.Sprint("✗ exit status ", *code)))
	}
	v.print(event, rows...)
}

func (v *view) approvalDecided(event harness.Event, decision harness.Decision) {
	verb, look := "Denied", terminal.Red
	if decision.Approved {
		verb, look = "Approved", terminal.Green
	}
	if decision.ForSession {
		verb += " for the session"
	}
	v.remark(event, look, "%s", strings.TrimSuffix(verb+" by "+decision.By+": "+decision.Reason, ": "))
}

func (v *view) inputReceived(event harness.Event, in harness.Input) {
	if in.Text != "" {
		v.print(event, v.screen.Echo(in.Text)...)
	}
}

func (v *view) completionDecided(event harness.Event, verdict harness.Verdict) {
	switch {
	case verdict.Action == harness.Revise:
		if v.isRoot(event) {
			v.release()
		}
		v.remark(event, terminal.Yellow, "Not accepted: %s", cmp.Or(verdict.Reason, terminal.Shorten(verdict.Instruction, 200)))
	case verdict.Action == harness.Accept && verdict.Reason != "":
		v.remark(event, terminal.Green, "Accepted: %s", verdict.Reason)
	}
}

func (v *view) nodeStarted(event harness.Event, node harness.NodeReport) {
	a := v.activity(event, "node "+node.ID)
	a.heading, a.doing = v.screen.Paint(terminal.Dim, "▸ "+terminal.OneLine(node.ID+" · "+node.Kind)), "Running "+terminal.OneLine(node.ID)
	if !v.screen.CanRedraw() && node.Kind != "set" {
		v.print(event, a.heading)
	}
}

func (v *view) nodeFinished(event harness.Event, node harness.NodeReport) {
	v.end(event, "node "+node.ID)
	var took string
	if !node.StartedAt.IsZero() {
		took = terminal.Duration(node.FinishedAt.Sub(node.StartedAt))
	}
	if node.KeptFrom != "" {
		took = "kept from " + node.KeptFrom
	}
	switch node.Status {
	case harness.NodeCompleted:
		v.remark(event, terminal.Green, "✓ %s", terminal.JoinParts(node.ID, took, node.Error))
	case harness.NodeFailed, harness.NodeBlocked:
		v.remark(event, terminal.Red, "✗ %s", terminal.JoinParts(node.ID, string(node.Status), took, terminal.Shorten(node.Error, 300)))
	default:
		v.remark(event, terminal.Dim, "○ %s", terminal.JoinParts(node.ID, string(node.Status), node.Error))
	}
}
