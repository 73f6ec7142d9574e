package workflows

import (
	"fmt"
	"slices"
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
	// maxSummaryBytes leaves room for the payload's metadata within Temporal's limit
	// of 400.
	maxSummaryBytes = 360
)

// updateUI shows in the Temporal UI what state the run is in, what it is waiting for,
// and how to answer.
func (e *execution) updateUI(ctx workflow.Context) {
	var details strings.Builder
	state := string(harness.Running)
	for _, waiting := range e.openWaits[:min(len(e.openWaits), maxShownRequests)] {
		if waiting.Wait.Paused != "" {
			state = wire.Paused
			e.describePause(&details, waiting)
		} else {
			e.describeRequest(&details, waiting)
		}
	}
	if slices.ContainsFunc(e.openWaits, func(waiting wire.Waiting) bool { return waiting.Wait.Paused == "" }) {
		state = string(harness.AwaitingInput)
	}
	if more := len(e.openWaits) - maxShownRequests; more > 0 {
		fmt.Fprintf(&details, "%d more are waiting.\n\n", more)
	}
	if e.waitingForWorker > 0 {
		state = wire.AwaitingWorker
		fmt.Fprintf(&details, "**Waiting for a worker** that holds this run's workspace. None is taking work from the task queue %s.\n", codeSpan(e.state.WorkspaceQueue))
	}
	workflow.SetCurrentDetails(ctx, details.String())
	e.setSearchAttributes(ctx, state)
}

func (e *execution) describePause(details *strings.Builder, waiting wire.Waiting) {
	fmt.Fprintf(details, "**Paused** (%s)", codeSpan(waiting.Wait.Paused))
	if waiting.Run != e.key {
		fmt.Fprintf(details, " in %s", codeSpan(waiting.Run.RunID()))
	}
	if waiting.Wait.Subject != "" {
		details.WriteString(": " + codeSpan(waiting.Wait.Subject))
	}
	fmt.Fprintf(details, "\n\n%s shows all of it. The run tries again by itself. To try now, send the signal `%s` with `{}`.\n\n",
		e.showCommand(), wire.SignalResume)
}

func (e *execution) showCommand() string {
	return codeSpan("belay show " + e.key.RunID() + " --tenant " + e.key.Tenant())
}

func (e *execution) describeRequest(details *strings.Builder, waiting wire.Waiting) {
	wait := waiting.Wait
	what, signal, payload := "approval", wire.SignalApproval, `{"request_id": %q, "approved": true}`
	switch wait.Kind {
	case harness.QuestionRequest:
		what, signal, payload = "a reply", wire.SignalReply, `{"request_id": %q, "text": "…"}`
	case harness.EffectRequest:
		what, signal, payload = "word of what happened (happened, retry or skip)", wire.SignalResolve, `{"effect_id": %q, "as": "happened"}`
	}
	fmt.Fprintf(details, "**Waiting for %s**", what)
	if waiting.Run != e.key {
		fmt.Fprintf(details, " in %s", codeSpan(waiting.Run.RunID()))
	}
	for _, part := range []string{wait.Tool, wait.Subject} {
		if part != "" {
			details.WriteString(" " + codeSpan(part))
		}
	}
	fmt.Fprintf(details, "\n\n%s shows all of it. To answer, send the signal `%s` with:\n\n```json\n"+payload+"\n```\n\n",
		e.showCommand(), signal, wait.Request)
}

// setSearchAttributes sets the run's search attributes, if the namespace has them.
// Each update adds an event to the history, so it does nothing if the state has not
// changed.
func (e *execution) setSearchAttributes(ctx workflow.Context, state string) {
	if e.state.Settings == nil || e.state.Settings.Index == nil {
		return
	}
	key := temporal.NewSearchAttributeKeyKeyword
	updates := []temporal.SearchAttributeUpdate{key(wire.StateAttribute).ValueSet(state)}
	switch current, set := workflow.GetTypedSearchAttributes(ctx).GetKeyword(key(wire.StateAttribute)); {
	case current == state:
		return
	case !set:
		updates = append(updates, key(wire.HarnessAttribute).ValueSet(e.state.Settings.Index.Harness),
			key(wire.TenantAttribute).ValueSet(e.key.Tenant()), key(wire.SessionAttribute).ValueSet(e.state.Settings.Index.Session))
	}
	_ = workflow.UpsertTypedSearchAttributes(ctx, updates...) // It fails only for values that cannot be encoded.
}

// truncateSummary shortens a summary that is too long for Temporal. Of the form "tool:
// subject", it keeps only the tool.
func truncateSummary(summary string) string {
	// Temporal measures the summary as JSON, in which a quote or a backslash takes two
	// bytes, and <, > and & take six.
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

// escapeMarkdown makes a line appear literally in the Temporal UI, which renders
// Markdown. A line that has any Markdown syntax, or could become a link, is put in a
// code span.
func escapeMarkdown(line string) string {
	syntax := strings.ContainsFunc(line, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune(` ./-=,'"+;?%()`, c)
	})
	if syntax || strings.Contains(strings.ToLower(line), "www.") {
		return codeSpan(line)
	}
	return line
}

// codeSpan returns a line as a Markdown code span that nothing in the line can close.
func codeSpan(line string) string {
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
