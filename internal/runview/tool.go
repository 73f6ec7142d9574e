package runview

import (
	"encoding/json"
	"slices"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/toolname"
)

// PlanStep is one step of the checklist that an agent keeps.
type PlanStep struct {
	Step   string     `json:"step"`
	Status PlanStatus `json:"status"`
}

// PlanStatus says how far a step has got.
type PlanStatus string

// The statuses of a step.
const (
	Pending    PlanStatus = "pending"
	InProgress PlanStatus = "in_progress"
	Completed  PlanStatus = "completed"
)

// Process is a command that a run has left running in the background.
type Process struct {
	RunID, Command string
}

// processSummaryBytes is the length to which the summary of a call cuts a process's command.
const processSummaryBytes = 200

// Plan returns the plan that a call has set. It returns nil for any other call.
func (c *Call) Plan() []PlanStep {
	var arguments struct {
		Steps []PlanStep `json:"steps"`
	}
	if c.Name != toolname.UpdatePlan || c.Result == nil || !c.Result.OK || json.Unmarshal(c.Arguments, &arguments) != nil {
		return nil
	}
	return append([]PlanStep{}, arguments.Steps...)
}

func (v *View) newToolEntry(callID string, call Call) *Entry {
	entry := v.newEntry(Tool, callID, "")
	entry.Call = &call
	return entry
}

func (v *View) toolStarted(start harness.ToolStart) {
	v.discard(v.find(Tool, start.CallID)) // A person has had an interrupted call run again.
	v.open(v.newToolEntry(start.CallID, Call{Name: start.Name, Summary: start.Summary, Arguments: start.Arguments, Diff: start.Diff}))
}

func (v *View) toolOutput(delta harness.Delta) {
	entry := v.find(Tool, delta.CallID)
	if entry == nil {
		entry = v.open(v.newToolEntry(delta.CallID, Call{}))
	}
	v.grow(entry, delta.Text)
}

func (v *View) toolFinished(result harness.ToolResult) {
	entry := v.find(Tool, result.CallID)
	if entry == nil {
		entry = v.newToolEntry(result.CallID, Call{Summary: result.Summary})
	}
	entry.Call.Name, entry.Call.Result = result.Name, &result
	v.close(entry)
	if plan := entry.Call.Plan(); plan != nil && v.isOwn() {
		v.Plan = plan
	}
	v.trackProcess(entry.Call)
}

// trackProcess notes what a finished call says about a background command. A call that has seen
// its command end has an exit status.
func (v *View) trackProcess(call *Call) {
	switch result := call.Result; {
	case call.Name == toolname.Shell && result.OK && result.ExitCode == nil:
		var arguments struct {
			Command    string `json:"command"`
			Background bool   `json:"background"`
		}
		if json.Unmarshal(call.Arguments, &arguments) == nil && arguments.Background {
			v.Processes = append(v.Processes, Process{RunID: v.event.RunID, Command: clip.Line(arguments.Command, processSummaryBytes)})
		}
	case call.Name == toolname.StopProcess && result.OK, call.Name == toolname.ReadProcess && result.ExitCode != nil:
		if at := slices.Index(v.Processes, Process{RunID: v.event.RunID, Command: call.Summary}); at >= 0 {
			v.Processes = slices.Delete(v.Processes, at, at+1)
		}
	}
}
