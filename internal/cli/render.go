package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/model"
)

// renderers says how to show each type of event. Others are not shown.
var renderers = map[harness.EventType]renderer{
	harness.RunStarted:      decoded((*view).runStarted),
	harness.RunFinished:     decoded((*view).runFinished),
	harness.ModelStarted:    decoded((*view).modelStarted),
	harness.TextDelta:       decoded(func(v *view, e harness.Event, delta harness.Delta) { v.activity(e, delta.CallID).add(delta.Text) }),
	harness.ModelRetrying:   decoded((*view).modelRetrying),
	harness.ModelFinished:   decoded((*view).modelFinished),
	harness.ToolStarted:     decoded((*view).toolStarted),
	harness.ToolOutput:      decoded((*view).toolOutput),
	harness.ToolFinished:    decoded((*view).toolFinished),
	harness.ApprovalDecided: decoded((*view).approvalDecided),
	harness.EffectResolved: decoded(func(v *view, e harness.Event, d harness.Decision) {
		v.remark(e, dim, "Resolved as %q by %s", cmp.Or(string(d.As), "unknown"), d.By)
	}),
	harness.InputReceived: decoded((*view).inputReceived),
	harness.InputRejected: decoded(func(v *view, e harness.Event, in harness.Input) {
		v.remark(e, yellow, "Refused the %s signal: %s", in.Mode, cmp.Or(in.Message, in.Reason))
	}),
	harness.ContextCompacted: decoded(func(v *view, e harness.Event, c harness.Compaction) {
		v.remark(e, dim, "Summarised %s: from %s to %s", english.Plural(c.Messages, "message", ""), humanize.Comma(int64(c.TokensBefore)), english.Plural(c.TokensAfter, "token", ""))
	}),
	harness.CompletionDecided: decoded((*view).completionDecided),
	harness.Warning:           decoded(func(v *view, e harness.Event, n harness.Notice) { v.remark(e, yellow, "warning: %s", n.Message) }),
	harness.NodeStarted:       decoded((*view).nodeStarted),
	harness.NodeFinished:      decoded((*view).nodeFinished),
	harness.PlanRevised: decoded(func(v *view, e harness.Event, plan harness.PlanRevision) {
		v.remark(e, dim, "Plan, version %d: %s", plan.Version, shorten(strings.Join(plan.Steps, ", "), 300))
	}),
}

func (v *view) runStarted(event harness.Event, start harness.RunStart) {
	switch {
	case !v.isRoot(event):
		v.remark(event, dim, "started: %s", shorten(start.Task, 100))
	case !v.quietStart:
		v.remark(event, dim, "%s", joinParts("run "+event.RunID, start.Harness, start.Workspace))
	}
}

func (v *view) runFinished(event harness.Event, result harness.Result) {
	v.active = slices.DeleteFunc(v.active, func(a *activity) bool { return a.event.RunID == event.RunID })
	if !v.isRoot(event) {
		v.remark(event, dim, "%s", joinParts(string(result.Status), result.Error))
		return
	}
	if strings.TrimSpace(v.held) == strings.TrimSpace(clean(result.Text)) {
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
	return oneLine(providers.Label(name))
}

func (v *view) modelRetrying(event harness.Event, retry harness.ModelRetry) {
	v.end(event, retry.CallID)
	before := v.failure
	v.failure = failure{call: retry.CallID, told: retry.Error}
	switch {
	case retry.Final: // The run's end, or a warning, tells of the last failure.
	case before == v.failure:
		v.remark(event, yellow, "Trying the model again.")
	case before.call != retry.CallID && retry.Kind == model.Unreachable:
		// The next try is at once and is often the last, which would say it all again.
		v.failure.told = ""
		v.remark(event, yellow, "Trying the model again: it cannot be reached.")
	default:
		v.remark(event, yellow, "Trying the model again: %s", retry.Error)
	}
}

func (v *view) modelFinished(event harness.Event, reply harness.ModelReply) {
	v.end(event, reply.CallID)
	switch text := clean(reply.Text); {
	case !speaks(reply.ModelCall), strings.TrimSpace(text) == "":
	case v.isRoot(event) && len(reply.ToolCalls) == 0:
		v.held = text
	default:
		v.print(event, lines(text)...)
	}
}

func (v *view) toolHeading(name, summary string) string {
	return strings.TrimSpace(v.screen.paint(bold, "● "+oneLine(name)) + " " + oneLine(summary))
}

func (v *view) toolStarted(event harness.Event, start harness.ToolStart) {
	a := v.activity(event, start.CallID)
	a.heading, a.doing = v.toolHeading(start.Name, start.Summary), "Running "+oneLine(start.Name)
	if v.screen.terminal == nil {
		v.print(event, a.heading)
	}
}

func (v *view) toolOutput(event harness.Event, delta harness.Delta) {
	a := v.activity(event, delta.CallID)
	a.heading = cmp.Or(a.heading, v.toolHeading("…", "")) // It began before the cursor.
	if v.screen.terminal != nil {
		a.add(delta.Text)
		return
	}
	a.text += a.stripper.strip(delta.Text)
	whole := strings.LastIndex(a.text, "\n") + 1
	if len(a.text)-whole > tailBytes {
		whole = len(a.text)
	}
	if whole > 0 {
		v.print(event, indent("  ", strings.Split(strings.TrimSuffix(a.text[:whole], "\n"), "\n"))...)
		a.text = a.text[whole:]
	}
}

func (v *view) toolFinished(event harness.Event, result harness.ToolResult) {
	a := v.end(event, result.CallID)
	if result.Name == planTool && result.OK {
		a.add(result.Preview)
	}
	var rows []string
	switch {
	case a.heading == "":
		rows = []string{v.toolHeading(result.Name, result.Summary)}
	case v.screen.terminal != nil:
		rows = v.toolRows(a)
	default:
		rows = indent("  ", lines(a.text))
	}
	if result.Error != nil {
		rows = append(rows, "  "+v.screen.paint(red, "✗ "+shorten(result.Error.Message, 300)))
	} else if code := result.ExitCode; code != nil && *code != 0 {
		rows = append(rows, "  "+v.screen.paint(red, fmt.Sprint("✗ exit status ", *code)))
	}
	v.print(event, rows...)
}

// planTool is the one tool whose result is written for the user as well.
const planTool = "update_plan"

func (v *view) approvalDecided(event harness.Event, decision harness.Decision) {
	verb, look := "Denied", red
	if decision.Approved {
		verb, look = "Approved", green
	}
	if decision.ForSession {
		verb += " for the session"
	}
	v.remark(event, look, "%s", strings.TrimSuffix(verb+" by "+decision.By+": "+decision.Reason, ": "))
}

func (v *view) inputReceived(event harness.Event, in harness.Input) {
	if in.Text != "" {
		v.print(event, v.screen.echo(in.Text)...)
	}
}

// echo returns the lines that show what a person said.
func (s *screen) echo(text string) (rows []string) {
	for _, line := range lines(clean(text)) {
		rows = append(rows, s.paint(cyan, inputPrompt)+s.paint(bold, line))
	}
	return rows
}

func (v *view) completionDecided(event harness.Event, verdict harness.Verdict) {
	switch {
	case verdict.Action == harness.Revise:
		if v.isRoot(event) {
			v.release()
		}
		v.remark(event, yellow, "Not accepted: %s", cmp.Or(verdict.Reason, shorten(verdict.Instruction, 200)))
	case verdict.Action == harness.Accept && verdict.Reason != "":
		v.remark(event, green, "Accepted: %s", verdict.Reason)
	}
}

// joinParts makes one line of the parts that are not empty.
func joinParts(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}

func (v *view) nodeStarted(event harness.Event, node harness.NodeReport) {
	a := v.activity(event, "node "+node.ID)
	a.heading, a.doing = v.screen.paint(dim, "▸ "+oneLine(node.ID+" · "+node.Kind)), "Running "+oneLine(node.ID)
	if v.screen.terminal == nil && node.Kind != "set" {
		v.print(event, a.heading)
	}
}

func (v *view) nodeFinished(event harness.Event, node harness.NodeReport) {
	v.end(event, "node "+node.ID)
	var took string
	if !node.StartedAt.IsZero() {
		took = duration(node.FinishedAt.Sub(node.StartedAt))
	}
	switch node.Status {
	case harness.NodeCompleted:
		v.remark(event, green, "✓ %s", joinParts(node.ID, took, node.Error))
	case harness.NodeFailed, harness.NodeBlocked:
		v.remark(event, red, "✗ %s", joinParts(node.ID, string(node.Status), took, shorten(node.Error, 300)))
	default:
		v.remark(event, dim, "○ %s", joinParts(node.ID, string(node.Status), node.Error))
	}
}
