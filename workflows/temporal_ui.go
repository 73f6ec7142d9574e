package workflows

import (
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/temporalui"
)

const (
	// maxShownRequests keeps the details short enough to read.
	maxShownRequests = 20
)

// updateUI shows in the Temporal UI what state the run is in, what it is waiting for,
// and how to answer.
func (e *execution) updateUI(ctx workflow.Context) {
	var details strings.Builder
	state := string(harness.Running)
	for _, waiting := range e.openWaits[:min(len(e.openWaits), maxShownRequests)] {
		switch {
		case waiting.Wait.Paused != "":
			state = wire.Paused
			e.describePause(&details, waiting)
		case waiting.Wait.Sleeps:
			fmt.Fprintf(&details, "**Sleeping** in %s %s.\n\n", temporalui.Code(waiting.Run.RunID()), waiting.Wait.Subject)
		default:
			e.describeRequest(&details, waiting)
		}
	}
	if slices.ContainsFunc(e.openWaits, func(waiting wire.Waiting) bool { return waiting.Wait.Paused == "" && !waiting.Wait.Sleeps }) {
		state = string(harness.AwaitingInput)
	}
	if more := len(e.openWaits) - maxShownRequests; more > 0 {
		fmt.Fprintf(&details, "%d more are waiting.\n\n", more)
	}
	if e.waitingForWorker > 0 {
		state = wire.AwaitingWorker
		fmt.Fprintf(&details, "**Waiting for a worker** that holds this run's workspace. None is taking work from the task queue %s.\n", temporalui.Code(e.state.WorkspaceQueue))
	}
	workflow.SetCurrentDetails(ctx, details.String())
	e.setSearchAttributes(ctx, state)
}

func (e *execution) describePause(details *strings.Builder, waiting wire.Waiting) {
	fmt.Fprintf(details, "**Paused** (%s)", temporalui.Code(waiting.Wait.Paused))
	if waiting.Run != e.key {
		fmt.Fprintf(details, " in %s", temporalui.Code(waiting.Run.RunID()))
	}
	if waiting.Wait.Subject != "" {
		details.WriteString(": " + temporalui.Code(waiting.Wait.Subject))
	}
	fmt.Fprintf(details, "\n\n%s shows all of it. The run tries again by itself. To try now, send the signal `%s` with `{}`.\n\n",
		temporalui.ShowCommand(e.key), wire.SignalResume)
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
		fmt.Fprintf(details, " in %s", temporalui.Code(waiting.Run.RunID()))
	}
	for _, part := range []string{wait.Tool, wait.Subject} {
		if part != "" {
			details.WriteString(" " + temporalui.Code(part))
		}
	}
	fmt.Fprintf(details, "\n\n%s shows all of it. To answer, send the signal `%s` with:\n\n```json\n"+payload+"\n```\n\n",
		temporalui.ShowCommand(e.key), signal, wait.Request)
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
