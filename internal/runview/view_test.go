package runview

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// folder applies events to the view of the run "r", and keeps the entries that close.
type folder struct {
	t *testing.T
	*View
	closed []*Entry
}

func newFolder(t *testing.T) *folder { return &folder{t: t, View: New("r")} }

func (f *folder) applyTo(runID string, kind harness.EventType, data any) {
	encoded, err := json.Marshal(data)
	require.NoError(f.t, err)
	changes, err := f.Apply(harness.Event{RunID: runID, Type: kind, Data: encoded, Time: f.Latest.Add(time.Second)})
	require.NoError(f.t, err)
	for _, change := range changes {
		if change.Step == Closes {
			f.closed = append(f.closed, change.Entry)
		}
	}
}

func (f *folder) apply(kind harness.EventType, data any) { f.applyTo("r", kind, data) }

// kept returns the texts of the entries that have closed, and were not discarded.
func (f *folder) kept() (texts []string) {
	for _, entry := range f.closed {
		if !entry.Discarded {
			texts = append(texts, entry.Text())
		}
	}
	return texts
}

var agentCall = harness.ModelCall{CallID: "m", Model: "a/b", Purpose: model.ForAgent, ContextWindow: 1000}

func TestOnlyTheLastAttemptsTextCounts(t *testing.T) {
	f := newFolder(t)
	f.apply(harness.ModelStarted, agentCall)
	f.apply(harness.TextDelta, harness.Delta{CallID: "m", Text: "lost in a crash"})
	f.apply(harness.ModelStarted, agentCall)
	f.apply(harness.ThinkingDelta, harness.Delta{CallID: "m", Text: "hm"})
	f.apply(harness.TextDelta, harness.Delta{CallID: "m", Text: "The "})
	f.apply(harness.ModelFinished, harness.ModelReply{ModelCall: agentCall, Text: "The answer", Usage: model.Usage{InputTokens: 90, OutputTokens: 10}})
	assert.Equal(t, []string{"hm"}, f.kept(), "the reply may yet be the answer")

	f.apply(harness.RunFinished, harness.Result{Status: harness.Completed, Text: "The answer"})
	assert.Equal(t, []string{"hm", "The answer"}, f.kept())
	assert.True(t, f.closed[len(f.closed)-1].IsAnswer)
	assert.Equal(t, []int{100, 1000}, []int{f.ContextTokens, f.ContextWindow})
	assert.Empty(t, f.Open)
}

func TestAModelsErrorIsToldOnceHoweverOftenItIsTried(t *testing.T) {
	f := newFolder(t)
	for _, retry := range []harness.ModelRetry{
		{Error: "refused", Kind: model.Unreachable}, {Error: "refused", Kind: model.Unreachable}, {Error: "refused", Kind: model.Unreachable},
		{Error: "overloaded", Kind: model.Transient}, {Error: "overloaded", Kind: model.Transient, Final: true},
	} {
		retry.CallID = "call"
		f.apply(harness.ModelRetrying, retry)
	}
	assert.Equal(t, []string{
		"Trying the model again: it cannot be reached.", "Trying the model again: refused", "Trying the model again.", "Trying the model again: overloaded",
	}, f.kept())
}

func TestAMessageIsQueuedUntilTheModelHasIt(t *testing.T) {
	f := newFolder(t)
	f.apply(harness.InputReceived, harness.Input{ID: "1", Mode: "steer", Text: "read"})
	f.apply(harness.InputReceived, harness.Input{ID: "2", Mode: "steer", Text: "unread"})
	assert.Len(t, f.Open, 2)
	f.apply(harness.InputApplied, harness.Input{ID: "1"})
	f.apply(harness.RunFinished, harness.Result{Status: harness.Cancelled})
	assert.Equal(t, []string{"read"}, f.kept())
}

func TestAChildTakesItsStateWithItWhenItEnds(t *testing.T) {
	f := newFolder(t)
	background := func(runID, command string) {
		f.applyTo(runID, harness.ToolStarted, harness.ToolStart{CallID: "c", Name: "shell", Arguments: []byte(`{"background":true,"command":"` + command + `"}`)})
		f.applyTo(runID, harness.ToolFinished, harness.ToolResult{CallID: "c", Name: "shell", OK: true})
	}
	background("r", "serve")
	f.applyTo("r/a", harness.RunStarted, harness.RunStart{Task: "look"})
	f.applyTo("r/a/b", harness.RunStarted, harness.RunStart{Task: "look closer"})
	background("r/a/b", "watch")
	f.applyTo("r/a/b", harness.RunPaused, harness.Pause{Reason: "unreachable"})
	assert.Equal(t, []int{2, 2, 1}, []int{len(f.Children), len(f.Processes), len(f.Pauses)})

	f.applyTo("r/a", harness.RunFinished, harness.Result{Status: harness.Cancelled})
	assert.Empty(t, f.Children)
	assert.Empty(t, f.Pauses)
	assert.Equal(t, []Process{{RunID: "r", Command: "serve"}}, f.Processes)
	assert.Nil(t, f.Result)
}

func TestARepeatShowsTheNodesOfItsLatestPass(t *testing.T) {
	f := newFolder(t)
	for _, end := range []struct {
		run    string
		status harness.NodeStatus
	}{{"r/1", harness.NodeFailed}, {"r/2", harness.NodeCompleted}, {"r/2/inner", harness.NodeSkipped}, {"r/other", harness.NodeSkipped}} {
		f.applyTo(end.run, harness.NodeFinished, harness.NodeReport{ID: "a", Status: end.status})
	}
	assert.Equal(t, harness.NodeCompleted, f.NodesOf(graph.Graph{Nodes: []graph.Node{{ID: "a"}}})[0].Status)
}
