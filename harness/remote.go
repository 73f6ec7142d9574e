package harness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/approvals"
)

// KeyArgument stands for the call's idempotency key in [Remote.Arguments].
const KeyArgument = "$key"

// Remote names an existing Temporal activity or workflow, in any language, that serves as a tool.
// The run holds no worker while it works. Its activity ID or workflow ID is the call's idempotency
// key, [Call.Key].
//
// An activity is attempted once, or up to three times if the tool is repeatable or read-only. If
// it returns an error, the model gets the message. If it times out, panics or is terminated, its
// effect is unknown. A workflow has no timeout unless the tool or the harness sets one.
//
// The arguments and the result pass through Temporal's history, so a private run cannot call such
// a tool.
type Remote struct {
	// Set either Activity or Workflow, to the name under which it is registered.
	Activity string `json:"activity,omitempty"`
	Workflow string `json:"workflow,omitempty"`
	// TaskQueue is required. The tool needs the requirement "temporal:QUEUE".
	TaskQueue string `json:"task_queue"`
	// Arguments is for a function that has several parameters. It lists, in order, the properties
	// of the tool's arguments to pass, and may include [KeyArgument]. By default, the function gets
	// one parameter, which is the whole object.
	Arguments []string `json:"arguments,omitzero"`
}

// NewRemoteTool is like [NewTool], for a tool whose work an activity or a workflow does.
func NewRemoteTool[In any](name, description string, class approvals.Class, remote Remote, options ...ToolOption) Tool {
	return withSchema[In](Tool{Name: name, Description: description, Class: class, Remote: &remote}, options)
}

func (r *Remote) requirement() string { return "temporal:" + r.TaskQueue }

func (r *Remote) validate(schema json.RawMessage) error {
	name := cmp.Or(r.Activity, r.Workflow)
	switch {
	case name == "" || r.Activity != "" && r.Workflow != "":
		return errors.New("a remote tool needs either an activity or a workflow")
	case strings.HasPrefix(name, "belay."):
		return fmt.Errorf("%q is Belay's own, and would escape the run's grants and budget: use a subagent", name)
	case r.TaskQueue == "":
		return errors.New("task_queue is missing")
	}
	var object struct {
		Properties map[string]json.RawMessage `json:"properties"`
	}
	if err := json.Unmarshal(schema, &object); err != nil {
		return fmt.Errorf("schema: %w", err)
	}
	for _, property := range r.Arguments {
		if _, ok := object.Properties[property]; !ok && property != KeyArgument {
			return fmt.Errorf("arguments: the schema has no property %q", property)
		}
	}
	return nil
}
