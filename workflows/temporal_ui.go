package workflows

import (
	"fmt"
	"strings"
	"unicode"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

const (
	// maxShownRequests keeps the details short enough to read.
	maxShownRequests = 20
	// maxSummaryBytes is under Temporal's 400, which include the payload's metadata.
	maxSummaryBytes = 360
)

// describe tells the Temporal UI where the run stands, what it waits for, and how
// to answer.
func (r *Run) describe() {
	var details strings.Builder
	state := string(harness.Running)
	for _, waiting := range r.awaited[:min(len(r.awaited), maxShownRequests)] {
		state = string(harness.AwaitingInput)
		r.describeRequest(&details, waiting)
	}
	if more := len(r.awaited) - maxShownRequests; more > 0 {
		fmt.Fprintf(&details, "%d more requests are waiting.\n\n", more)
	}
	if r.stranded > 0 {
		state = wire.AwaitingWorker
		fmt.Fprintf(&details, "**Waiting for a worker** that holds this run's workspace. None is taking work from the task queue %s.\n", code(r.state.Queue))
	}
	workflow.SetCurrentDetails(r.ctx, details.String())
	r.index(state)
}

func (r *Run) describeRequest(details *strings.Builder, waiting wire.Waiting) {
	wait := waiting.Wait
	what, signal, payload := "approval", wire.SignalApproval, `{"request_id": %q, "approved": true}`
	switch wait.Kind {
	case harness.QuestionRequest:
		what, signal, payload = "a reply", wire.SignalReply, `{"request_id": %q, "text": "…"}`
	case harness.EffectRequest:
		what, signal, payload = "word of what happened (happened, retry or skip)", wire.SignalResolve, `{"effect_id": %q, "as": "happened"}`
	}
	fmt.Fprintf(details, "**Waiting for %s**", what)
	if waiting.Run != r.key {
		fmt.Fprintf(details, " in %s", code(waiting.Run.RunID()))
	}
	for _, part := range []string{wait.Tool, wait.Subject} {
		if part != "" {
			details.WriteString(" " + code(part))
		}
	}
	fmt.Fprintf(details, "\n\n%s shows all of it. To answer, send the signal `%s` with:\n\n```json\n"+payload+"\n```\n\n",
		code("belay show "+r.ID()+" --tenant "+r.key.Tenant()), signal, wait.Request)
}

// index sets the run's search attributes, if the namespace has them. Each change
// is an event in history, so it records nothing else.
func (r *Run) index(state string) {
	if r.plan == nil || r.plan.Index == nil {
		return
	}
	key := temporal.NewSearchAttributeKeyKeyword
	updates := []temporal.SearchAttributeUpdate{key(wire.StateAttribute).ValueSet(state)}
	switch current, set := workflow.GetTypedSearchAttributes(r.ctx).GetKeyword(key(wire.StateAttribute)); {
	case current == state:
		return
	case !set:
		updates = append(updates, key(wire.HarnessAttribute).ValueSet(r.plan.Index.Harness),
			key(wire.TenantAttribute).ValueSet(r.key.Tenant()), key(wire.SessionAttribute).ValueSet(r.plan.Index.Session))
	}
	_ = workflow.UpsertTypedSearchAttributes(r.ctx, updates...) // It fails only for values that cannot be encoded.
}

// fit drops the subject of a summary that Temporal would refuse for its length.
func fit(summary string) string {
	// In JSON, each of these takes six bytes, and each quote or backslash two.
	size := len(summary) + strings.Count(summary, `"`) + strings.Count(summary, `\`)
	for _, c := range []string{"<", ">", "&"} {
		size += 5 * strings.Count(summary, c)
	}
	if size <= maxSummaryBytes {
		return summary
	}
	name, _, _ := strings.Cut(summary, ": ")
	return clip.Line(name, maxSummaryBytes/6)
}

// inert returns a line that reads as itself in the UI's Markdown: as it is, if
// nothing in it is syntax or would become a link.
func inert(line string) string {
	syntax := strings.ContainsFunc(line, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune(` ./-=,'"+;?%()`, c)
	})
	if syntax || strings.Contains(strings.ToLower(line), "www.") {
		return code(line)
	}
	return line
}

// code returns a line as a Markdown code span that nothing in it can close.
func code(line string) string {
	line = strings.Map(func(c rune) rune {
		if !unicode.IsPrint(c) { // such as a mark that reverses the text
			return unicode.ReplacementChar
		}
		return c
	}, line)
	fence := "`"
	for strings.Contains(line, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		line = " " + line + " "
	}
	return fence + line + fence
}
