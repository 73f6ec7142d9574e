package runview

import (
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/model"
)

// modelCall is a call to a model that is under way.
type modelCall struct {
	runID, id string
	doing     string
	began     time.Time
}

// failure identifies a model call, and the last of its errors that was shown.
type failure struct{ callID, shown string }

// speaks reports whether a call's text is meant for the user.
func speaks(call harness.ModelCall) bool {
	return call.Purpose == model.ForAgent || call.Purpose == model.ForFinishing
}

func (v *View) modelStarted(call harness.ModelCall) {
	v.discardAttempt(call.CallID)
	doing := "Asking " + providers.Label(call.Model)
	if call.Purpose == model.ForSummary {
		doing = "Summarising the conversation"
	}
	v.modelCalls = append(v.modelCalls, modelCall{runID: v.event.RunID, id: call.CallID, doing: doing, began: v.event.Time})
	if v.isOwn() && speaks(call) {
		v.closeCandidate()
		v.Model, v.ContextWindow = call.Model, call.ContextWindow
	}
}

func (v *View) thinkingDelta(delta harness.Delta) {
	v.grow(v.streamed(Thinking, delta.CallID), delta.Text)
}

func (v *View) textDelta(delta harness.Delta) {
	v.close(v.find(Thinking, delta.CallID))
	v.grow(v.streamed(Reply, delta.CallID), delta.Text)
}

// streamed returns the open entry that takes a call's text, and opens it if necessary.
func (v *View) streamed(kind Kind, callID string) *Entry {
	if entry := v.find(kind, callID); entry != nil {
		return entry
	}
	return v.open(v.newEntry(kind, callID, ""))
}

func (v *View) endModelCall(callID string) {
	v.modelCalls = slices.DeleteFunc(v.modelCalls, func(call modelCall) bool { return call.id == callID && call.runID == v.event.RunID })
}

// discardAttempt discards what an attempt at a call has streamed.
func (v *View) discardAttempt(callID string) {
	v.endModelCall(callID)
	v.discard(v.find(Thinking, callID))
	v.discard(v.find(Reply, callID))
}

func (v *View) modelRetrying(retry harness.ModelRetry) {
	v.discardAttempt(retry.CallID)
	before := v.lastFailure
	v.lastFailure = failure{callID: retry.CallID, shown: retry.Error}
	_, paused := v.Pauses[v.event.RunID]
	switch {
	case retry.Final: // The run's result, or a warning, reports the last failure.
	case paused: // The pause has said what is wrong.
	case before == v.lastFailure:
		v.note(Caution, "Trying the model again.")
	case before.callID != retry.CallID && retry.Kind == model.Unreachable:
		// The next try is immediate and often the last, and its failure will give the full error.
		v.lastFailure.shown = ""
		v.note(Caution, "Trying the model again: it cannot be reached.")
	default:
		v.note(Caution, "Trying the model again: %s", retry.Error)
	}
}

func (v *View) modelFinished(reply harness.ModelReply) {
	v.endModelCall(reply.CallID)
	v.close(v.find(Thinking, reply.CallID))
	v.Cost += reply.Cost
	if v.isOwn() && speaks(reply.ModelCall) {
		v.ContextTokens = reply.Usage.Total()
	}
	if !speaks(reply.ModelCall) || strings.TrimSpace(reply.Text) == "" {
		v.discard(v.find(Reply, reply.CallID))
		return
	}

	// The deltas lack the end of the text if a provider did not stream it, and its start if the
	// view began in the middle of the call.
	entry := v.streamed(Reply, reply.CallID)
	if rest, extends := strings.CutPrefix(reply.Text, entry.Text()); !extends {
		entry.setText(reply.Text)
	} else if rest != "" {
		v.grow(entry, rest)
	}
	if v.isOwn() && len(reply.ToolCalls) == 0 {
		v.closeCandidate()
		v.candidate = entry
	} else {
		v.close(entry)
	}
}

func (v *View) closeCandidate() {
	v.close(v.candidate)
	v.candidate = nil
}
