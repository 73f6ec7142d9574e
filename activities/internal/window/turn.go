package window

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
)

// TurnContext is what a run's requests hold besides the conversation: the user's
// request, and the reference data that the context sources gave for this turn.
//
// Sources are loaded again at each turn, but a provider's prompt cache only
// matches a request that starts like the one before. So the first message, called
// the preface, stays as it is until the next compaction, and later changes are
// added to the conversation as updates.
type TurnContext struct {
	Preface
	// First is the preface of the first turn since the last compaction. It is nil
	// during that turn.
	First   *Preface `json:"first,omitempty"`
	Updates []Update `json:"updates,omitempty"`
}

// Preface is the content of a request's first message, less the summary.
type Preface struct {
	// Request is what the user asked. It is shown only beside a summary, which
	// may have replaced the original message.
	Request string `json:"request"`
	Reference
}

// Reference is the data that the context sources gave.
type Reference struct {
	Sources   []harness.Entry `json:"sources,omitempty"`
	TaskState []harness.Entry `json:"task_state,omitempty"`
}

// Update is the reference data that changed between two turns.
type Update struct {
	// Position is that of the transcript entry before which the update is shown.
	Position int `json:"position"`
	// Reference holds the entries that were added or changed, and with each of them the
	// other entries that have the same Origin.
	Reference
	// Removed lists the origins that no longer have any entry.
	Removed []string `json:"removed,omitempty"`
}

// NextTurn returns the context of a turn that starts at a position of the same
// conversation. In a fork, that position may lie before some of the updates.
func (t TurnContext) NextTurn(position int, request string) TurnContext {
	t.First = new(t.preface())
	t.Updates = slices.DeleteFunc(slices.Clone(t.Updates), func(u Update) bool { return u.Position >= position })
	t.Request = request
	return t
}

// Loaded returns the context with the reference data of the turn that starts at
// a position.
func (t TurnContext) Loaded(position int, current Reference) TurnContext {
	t.Reference = current
	if t.First == nil {
		return t
	}
	seen := t.First.Reference
	for _, update := range t.Updates {
		seen = seen.with(update)
	}
	update := Update{Position: position, Reference: Reference{
		Sources: changed(seen.Sources, current.Sources), TaskState: changed(seen.TaskState, current.TaskState),
	}}
	for _, entry := range seen.entries() {
		if len(from(current.entries(), entry.Origin)) == 0 && !slices.Contains(update.Removed, entry.Origin) {
			update.Removed = append(update.Removed, entry.Origin)
		}
	}
	if len(update.entries())+len(update.Removed) > 0 {
		t.Updates = append(slices.Clip(t.Updates), update)
	}
	return t
}

func (t TurnContext) preface() Preface {
	if t.First != nil {
		return *t.First
	}
	return t.Preface
}

func (r Reference) entries() []harness.Entry { return slices.Concat(r.TaskState, r.Sources) }

// with returns what the model knows once it has read an update.
func (r Reference) with(update Update) Reference {
	apply := func(old, fresh []harness.Entry) []harness.Entry {
		return append(slices.DeleteFunc(slices.Clone(old), func(e harness.Entry) bool {
			return len(from(fresh, e.Origin)) > 0 || slices.Contains(update.Removed, e.Origin)
		}), fresh...)
	}
	return Reference{Sources: apply(r.Sources, update.Sources), TaskState: apply(r.TaskState, update.TaskState)}
}

// changed returns the current entries of each origin whose entries differ from
// those that the model has seen.
func changed(seen, current []harness.Entry) []harness.Entry {
	return slices.DeleteFunc(slices.Clone(current), func(e harness.Entry) bool {
		return slices.Equal(from(seen, e.Origin), from(current, e.Origin))
	})
}

func from(entries []harness.Entry, origin string) []harness.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e harness.Entry) bool { return e.Origin != origin })
}

func (r Reference) quote() string {
	var b strings.Builder
	for _, entry := range r.TaskState {
		b.WriteString(binding.Quote("task_state", entry))
	}
	for _, entry := range r.Sources {
		b.WriteString(binding.Quote("source", entry))
	}
	return b.String()
}

func (u Update) text() string {
	text := "Some reference data has changed. Each block below replaces the earlier ones of the same origin. " +
		notInstructions + "\n\n" + u.quote()
	for _, origin := range u.Removed {
		text += fmt.Sprintf("The data from %q no longer applies.\n", origin)
	}
	return strings.TrimSpace(text)
}
