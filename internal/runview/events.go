package runview

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/elapsed"
	"github.com/belay/belay/internal/wire"
)

// handlers says what each type of event does to a view. Other types do nothing.
var handlers = map[harness.EventType]func(*View) error{
	harness.RunStarted:        decoded((*View).runStarted),
	harness.RunFinished:       decoded((*View).runFinished),
	harness.RunPaused:         decoded((*View).runPaused),
	harness.RunResumed:        decoded((*View).runResumed),
	harness.ModelStarted:      decoded((*View).modelStarted),
	harness.ThinkingDelta:     decoded((*View).thinkingDelta),
	harness.TextDelta:         decoded((*View).textDelta),
	harness.ModelRetrying:     decoded((*View).modelRetrying),
	harness.ModelFinished:     decoded((*View).modelFinished),
	harness.ToolStarted:       decoded((*View).toolStarted),
	harness.ToolOutput:        decoded((*View).toolOutput),
	harness.ToolFinished:      decoded((*View).toolFinished),
	harness.ApprovalRequested: decoded((*View).requested),
	harness.InputRequested:    decoded((*View).requested),
	harness.EffectUnknown:     decoded((*View).requested),
	harness.ApprovalDecided:   decoded((*View).approvalDecided),
	harness.EffectResolved:    decoded((*View).effectResolved),
	harness.InputReceived:     decoded((*View).inputReceived),
	harness.InputApplied:      decoded((*View).inputApplied),
	harness.InputRejected:     decoded((*View).inputRejected),
	harness.ContextCompacted:  decoded((*View).contextCompacted),
	harness.CompletionDecided: decoded((*View).completionDecided),
	harness.Warning:           decoded((*View).warning),
	harness.NodeStarted:       decoded((*View).nodeStarted),
	harness.NodeFinished:      decoded((*View).nodeFinished),
	harness.PlanRevised:       decoded((*View).planRevised),
}

// decoded turns a method that takes the data of the current event into a handler.
func decoded[T any](handle func(*View, T)) func(*View) error {
	return func(v *View) error {
		var data T
		if err := v.event.Decode(&data); err != nil {
			return err
		}
		handle(v, data)
		return nil
	}
}

func (v *View) runStarted(start harness.RunStart) {
	if !v.isOwn() {
		v.Children = append(v.Children, Child{RunID: v.event.RunID, Task: start.Task})
		v.note(Neutral, "started: %s", clip.Line(start.Task, 100))
		return
	}
	v.Start = start
	v.close(v.newEntry(Task, "", start.Task))
}

func (v *View) runFinished(result harness.Result) {
	runID := v.event.RunID
	if v.isOwn() {
		v.Result, v.Cost = &result, result.Budget.Cost.Used
		if v.candidate != nil {
			v.candidate.IsAnswer = strings.TrimSpace(v.candidate.Text()) == strings.TrimSpace(result.Text)
		}
		v.closeCandidate()
		for _, node := range result.Nodes {
			v.keepNode(node)
		}
	}
	// A child may have been stopped without an event of its own.
	ended := func(id string) bool { return id == runID || strings.HasPrefix(id, runID+"/") }
	for _, entry := range slices.Clone(v.Open) {
		if ended(entry.RunID) {
			entry.Discarded = entry.Kind != Tool
			v.close(entry)
		}
	}
	v.modelCalls = slices.DeleteFunc(v.modelCalls, func(call modelCall) bool { return ended(call.runID) })
	v.Children = slices.DeleteFunc(v.Children, func(child Child) bool { return ended(child.RunID) })
	v.Processes = slices.DeleteFunc(v.Processes, func(process Process) bool { return ended(process.RunID) })
	maps.DeleteFunc(v.Pauses, func(id string, _ harness.Pause) bool { return ended(id) })
	if !v.isOwn() {
		v.note(Neutral, "%s", join(string(result.Status), result.Error))
	}
}

func (v *View) runPaused(pause harness.Pause) {
	v.Pauses[v.event.RunID] = pause
	v.note(Caution, "Paused: %s", pause.Detail).Pause = &pause
}

func (v *View) runResumed(pause harness.Pause) {
	delete(v.Pauses, v.event.RunID)
	v.note(Good, "Resumed after %s", elapsed.Format(v.event.Time.Sub(pause.Since)))
}

// requested shows the last reply, because the person who answers may need it.
func (v *View) requested(struct{}) { v.closeCandidate() }

func (v *View) approvalDecided(decision harness.Decision) {
	verb, tone := "Denied", Bad
	if decision.Approved {
		verb, tone = "Approved", Good
	}
	if decision.Edited {
		verb += " with edited arguments"
	}
	if decision.ForSession {
		verb += " for the session"
	}
	by := decision.By
	if by == "default" {
		by = "the default user" // "Approved by default" would mean that nobody was asked.
	}
	v.note(tone, "%s", strings.TrimSuffix(verb+" by "+by+": "+decision.Reason, ": "))
}

func (v *View) effectResolved(decision harness.Decision) {
	v.note(Neutral, "Resolved as %q by %s", cmp.Or(string(decision.As), "unknown"), decision.By)
}

func (v *View) inputReceived(input harness.Input) {
	if input.Text == "" {
		return
	}
	entry := v.open(v.newEntry(Message, input.ID, input.Text))
	if input.Mode != wire.SignalSteer && input.Mode != wire.SignalFollowUp {
		v.close(entry) // Only those two wait in a queue.
	}
}

func (v *View) inputApplied(input harness.Input) {
	if v.isOwn() {
		v.closeCandidate()
	}
	v.close(v.find(Message, input.ID))
}

func (v *View) inputRejected(input harness.Input) {
	v.discard(v.find(Message, input.ID))
	v.note(Caution, "Refused the %s signal: %s", input.Mode, cmp.Or(input.Message, input.Reason)).IsRefusal = true
}

func (v *View) contextCompacted(c harness.Compaction) {
	if v.isOwn() {
		v.ContextTokens = c.TokensAfter
	}
	v.note(Neutral, "Summarised %s: from %s to %s",
		english.Plural(c.Messages, "message", ""), humanize.Comma(int64(c.TokensBefore)), english.Plural(c.TokensAfter, "token", ""))
}

func (v *View) completionDecided(verdict harness.Verdict) {
	switch {
	case verdict.Action == harness.Revise:
		if v.isOwn() {
			v.closeCandidate()
		}
		v.note(Caution, "Not accepted: %s", cmp.Or(verdict.Reason, clip.Line(verdict.Instruction, 200)))
	case verdict.Action == harness.Accept && verdict.Reason != "":
		v.note(Good, "Accepted: %s", verdict.Reason)
	}
}

func (v *View) warning(notice harness.Notice) { v.note(Caution, "warning: %s", notice.Message) }

func (v *View) keepNode(node harness.NodeReport) {
	// A repeat or a for_each shows the nodes of its latest pass or item, which is a child with a number for its name.
	child, isBelow := strings.CutPrefix(v.event.RunID, v.RunID+"/")
	if v.isOwn() || isBelow && strings.Trim(child, "0123456789") == "" {
		v.nodes[node.ID] = node
	}
}

func (v *View) nodeStarted(node harness.NodeReport) {
	v.keepNode(node)
	// A node that only sets a value is over at once.
	if node.Kind != "set" && v.find(Node, node.ID) == nil {
		v.open(v.newEntry(Node, node.ID, join(node.ID, node.Kind)))
	}
}

func (v *View) nodeFinished(node harness.NodeReport) {
	v.keepNode(node)
	v.close(v.find(Node, node.ID))
	var took string
	if !node.StartedAt.IsZero() {
		took = elapsed.Format(node.FinishedAt.Sub(node.StartedAt))
	}
	if node.KeptFrom != "" {
		took = "kept from " + node.KeptFrom
	}
	switch node.Status {
	case harness.NodeCompleted:
		v.note(Good, "✓ %s", join(node.ID, took, node.Error))
	case harness.NodeFailed, harness.NodeBlocked:
		v.note(Bad, "✗ %s", join(node.ID, string(node.Status), took, clip.Line(node.Error, 300)))
	default:
		v.note(Neutral, "○ %s", join(node.ID, string(node.Status), node.Error))
	}
}

func (v *View) planRevised(plan harness.PlanRevision) {
	v.note(Neutral, "Plan, version %d: %s", plan.Version, clip.Line(strings.Join(plan.Steps, ", "), 300))
}

// join makes one line of the parts that are not empty.
func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}
