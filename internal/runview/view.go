// Package runview folds the events of a run into what a person sees of it: messages, replies,
// tool calls and notes, and the state around them, such as the plan and the cost. Every front
// end draws this one view, and none interprets events itself.
//
// [Watch] reads a run's events in batches, and [View.Apply] folds them.
package runview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
)

// View is the state of one run and its children. It keeps only the entries that are open, so
// its size does not grow with the run's length. It is not safe for concurrent use.
type View struct {
	RunID string
	// Start describes the run. It is zero if the view begins after the run's first event.
	Start harness.RunStart
	// Result is set once the run has ended.
	Result *harness.Result
	// Latest is the time of the last event.
	Latest time.Time

	// Open holds the entries that are open, oldest first.
	Open []*Entry
	// Children holds the child runs that have not ended, oldest first.
	Children []Child
	// Processes holds the background commands that were running when the agent last looked.
	Processes []Process
	// Plan is the run's own latest plan. It is nil if the run has not made one.
	Plan []PlanStep
	// Pauses holds the pause of each run that is paused, by the run's ID.
	Pauses map[string]harness.Pause

	// Model is the model of the run's latest call in its conversation.
	Model string
	// ContextTokens is the size of the conversation, and ContextWindow that of the model's window.
	// Either is zero if it is not known yet.
	ContextTokens, ContextWindow int
	// Cost is what the run and its children have spent on model calls that succeeded. Once the
	// run has ended, it includes failed calls too.
	Cost budgets.Money

	// nodes holds the last report of each of the run's own nodes that has started or ended.
	nodes map[string]harness.NodeReport
	// modelCalls holds the model calls that are under way, oldest first.
	modelCalls []modelCall
	// candidate is the run's last reply, if it called no tool. It stays open until it is known
	// whether it is the answer.
	candidate *Entry
	// lastFailure is the most recent failure of a model call.
	lastFailure failure

	// event is the event that is being applied, and changes is what it has changed so far.
	event   harness.Event
	changes []Change
}

// Child is a run that another run has started, such as a subagent.
type Child struct {
	RunID, Task string
}

// New returns the view of a run before its first event.
func New(runID string) *View {
	return &View{RunID: runID, Pauses: map[string]harness.Pause{}, nodes: map[string]harness.NodeReport{}}
}

// Apply folds the next event into the view, and returns what happened to its entries, in order.
func (v *View) Apply(event harness.Event) ([]Change, error) {
	v.Latest, v.event, v.changes = event.Time, event, nil
	if apply := handlers[event.Type]; apply != nil {
		if err := apply(v); err != nil {
			return nil, fmt.Errorf("read event %d of run %s: %w", event.Seq, event.RunID, err)
		}
	}
	return v.changes, nil
}

// Activity says in a few words what the run is doing, and since when.
func (v *View) Activity() (doing string, since time.Time) {
	doing, since = "Working", v.Latest
	var newest time.Time
	consider := func(runID, what string, began time.Time) {
		if _, paused := v.Pauses[runID]; !paused && !began.Before(newest) {
			doing, since, newest = what, began, began
		}
	}
	for _, call := range v.modelCalls {
		consider(call.runID, call.doing, call.began)
	}
	for _, entry := range v.Open {
		if entry.Kind == Tool {
			consider(entry.RunID, "Running "+entry.Call.Name, entry.Opened)
		}
	}
	if pause, paused := v.OldestPause(); paused && newest.IsZero() {
		return "Paused", pause.Since
	}
	return doing, since
}

// OldestPause returns the pause that has lasted longest, if any run is paused.
func (v *View) OldestPause() (pause harness.Pause, paused bool) {
	if len(v.Pauses) == 0 {
		return pause, false
	}
	return slices.MinFunc(slices.Collect(maps.Values(v.Pauses)), func(a, b harness.Pause) int { return a.Since.Compare(b.Since) }), true
}

// NodesOf returns a report for each node of the run's graph, in the graph's order.
func (v *View) NodesOf(g graph.Graph) []harness.NodeReport {
	reports := make([]harness.NodeReport, len(g.Nodes))
	for i, node := range g.Nodes {
		reports[i] = cmp.Or(v.nodes[node.ID], harness.NodeReport{ID: node.ID, Kind: node.Kind(), Status: harness.NodePending})
	}
	return reports
}

// isOwn reports whether the current event is the run's own, and not a child's.
func (v *View) isOwn() bool { return v.event.RunID == v.RunID }

// find returns an open entry of the current event's run, or nil.
func (v *View) find(kind Kind, id string) *Entry {
	for _, entry := range v.Open {
		if entry.Kind == kind && entry.ID == id && entry.RunID == v.event.RunID {
			return entry
		}
	}
	return nil
}

func (v *View) newEntry(kind Kind, id, text string) *Entry {
	entry := &Entry{Kind: kind, ID: id, RunID: v.event.RunID, Opened: v.event.Time}
	entry.setText(text)
	return entry
}

func (v *View) open(entry *Entry) *Entry {
	v.Open = append(v.Open, entry)
	v.changes = append(v.changes, Change{Step: Opens, Entry: entry})
	return entry
}

func (v *View) grow(entry *Entry, text string) {
	entry.text.WriteString(text)
	v.changes = append(v.changes, Change{Step: Grows, Entry: entry, Added: text})
}

// close closes an entry, which need not have been open. It does nothing with nil.
func (v *View) close(entry *Entry) {
	if entry == nil {
		return
	}
	entry.Closed = v.event.Time
	v.Open = slices.DeleteFunc(v.Open, func(open *Entry) bool { return open == entry })
	v.changes = append(v.changes, Change{Step: Closes, Entry: entry})
}

// discard closes an entry that no longer counts. It does nothing with nil.
func (v *View) discard(entry *Entry) {
	if entry != nil {
		entry.Discarded = true
		v.close(entry)
	}
}

func (v *View) note(tone Tone, format string, args ...any) *Entry {
	entry := v.newEntry(Note, "", fmt.Sprintf(format, args...))
	entry.Tone = tone
	v.close(entry)
	return entry
}
