package acp

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"

	protocol "github.com/coder/acp-go-sdk"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/invisible"
	"github.com/belay/belay/internal/text/screen"
	"github.com/belay/belay/internal/toolname"
)

// maxOutputBytes is how much of the end of a call's output the editor gets.
const maxOutputBytes = 16 << 10

// toolKinds chooses the editor's icon for each of Belay's own tools.
var toolKinds = map[string]protocol.ToolKind{
	toolname.Shell: protocol.ToolKindExecute, toolname.ReadProcess: protocol.ToolKindRead, toolname.StopProcess: protocol.ToolKindExecute,
	toolname.ReadFile: protocol.ToolKindRead, toolname.ReadOutput: protocol.ToolKindRead, "read_skill": protocol.ToolKindRead,
	"edit_file": protocol.ToolKindEdit, "write_file": protocol.ToolKindEdit,
	"list_files": protocol.ToolKindSearch, "search": protocol.ToolKindSearch, "search_sessions": protocol.ToolKindSearch,
	toolname.FetchURL: protocol.ToolKindFetch, toolname.UpdatePlan: protocol.ToolKindThink,
}

// callID returns an ID that is unique in the session. A model's own IDs need not be.
func callID(runID, id string) protocol.ToolCallId { return protocol.ToolCallId(runID + ":" + id) }

// describe returns the parts of a tool call that do not change.
func (t *translator) describe(id protocol.ToolCallId, call runview.Call) protocol.SessionUpdateToolCall {
	described := protocol.SessionUpdateToolCall{
		ToolCallId: id, Title: strings.TrimSpace(terminal.EscapeLine(call.Name + " " + call.Summary)),
		Kind: cmp.Or(toolKinds[call.Name], protocol.ToolKindOther), RawInput: call.Arguments,
	}
	var arguments struct {
		Path string `json:"path"`
	}
	if toolKinds[call.Name] == "" || json.Unmarshal(call.Arguments, &arguments) != nil || arguments.Path == "" {
		return described
	}
	location := protocol.ToolCallLocation{Path: arguments.Path}
	if !filepath.IsAbs(location.Path) {
		location.Path = filepath.Join(t.workspace, location.Path)
	}
	for _, h := range parseHunks(call.Diff) {
		location.Line = cmp.Or(location.Line, &h.line)
		if strings.HasPrefix(call.Diff, "--- /dev/null") {
			described.Content = append(described.Content, protocol.ToolDiffContent(location.Path, h.after))
		} else {
			described.Content = append(described.Content, protocol.ToolDiffContent(location.Path, h.after, h.before))
		}
	}
	described.Locations = []protocol.ToolCallLocation{location}
	return described
}

// sendCall tells the editor the present state of a tool call.
func (t *translator) sendCall(entry *runview.Entry) {
	call := entry.Call
	if plan := call.Plan(); plan != nil && entry.RunID == t.view.RunID {
		t.sendPlan(plan)
	}
	state := t.describe(callID(entry.RunID, entry.ID), *call)
	output := entry.Text()
	switch result := call.Result; {
	case entry.Closed.IsZero():
		state.Status = protocol.ToolCallStatusInProgress
	case result == nil, call.Failed():
		state.Status, state.Content = protocol.ToolCallStatusFailed, nil
		if result != nil && result.Error != nil {
			output = strings.TrimSpace(output + "\n" + result.Error.Message)
		}
	default:
		state.Status = protocol.ToolCallStatusCompleted
		if state.Content == nil {
			output = cmp.Or(output, result.Preview)
		}
	}
	if output != "" {
		state.Content = append(state.Content, codeContent(terminal.Clean(screen.Render(clip.Tail(output, maxOutputBytes)))))
	}
	t.announce(state)
}

func codeContent(text string) protocol.ToolCallContent {
	return protocol.ToolContent(protocol.TextBlock(fenced(text)))
}

// announce starts a tool call in the editor, or updates it if the editor knows of it.
func (t *translator) announce(state protocol.SessionUpdateToolCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.announced[state.ToolCallId] {
		t.feed.send(protocol.UpdateToolCall(state.ToolCallId, protocol.WithUpdateStatus(state.Status), protocol.WithUpdateContent(state.Content)))
	} else {
		t.feed.send(protocol.SessionUpdate{ToolCall: &state})
	}
	t.announced[state.ToolCallId] = true
}

// announceRequest shows the call that a request is about, whole, and returns it.
func (t *translator) announceRequest(request harness.Request) protocol.SessionUpdateToolCall {
	call, detail := runview.Call{Name: request.Tool, Summary: request.Summary, Arguments: request.Arguments}, runview.RequestDetail(request)
	// A diff view would hide the characters that are escaped here.
	escaped := invisible.Escape(detail)
	if runview.IsDiff(detail) && escaped == detail {
		call.Diff = detail
	}
	state := t.describe(callID(request.RunID, request.CallID), call)
	state.Status = protocol.ToolCallStatusPending
	if state.Content == nil {
		state.Content = []protocol.ToolCallContent{codeContent(escaped)}
	}
	if request.Reason != "" {
		state.Content = append(state.Content, protocol.ToolContent(protocol.TextBlock(terminal.EscapeLine(request.Reason))))
	}
	t.announce(state)
	return state
}

func (t *translator) sendPlan(plan []runview.PlanStep) {
	entries := []protocol.PlanEntry{}
	for _, step := range plan {
		// The protocol has the same three statuses.
		entries = append(entries, protocol.PlanEntry{Content: step.Step, Status: protocol.PlanEntryStatus(step.Status), Priority: protocol.PlanEntryPriorityMedium})
	}
	t.feed.send(protocol.UpdatePlan(entries...))
}
