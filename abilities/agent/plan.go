package agent

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/belay/belay/harness"
)

const (
	maxPlanSteps = 50
	maxPlanBytes = 8 << 10
)

//go:embed update_plan.md
var updatePlanDescription string

// Plan provides the update_plan tool, with which the agent keeps a checklist of its
// work. The plan is stored, and is shown to the model again on each turn and after the
// conversation is compacted. The runs of a session share one plan, and each subagent
// has its own. A plan holds at most 50 steps and 8 KiB.
type Plan struct {
	// ID defaults to "plan".
	ID string `json:"id,omitempty"`
}

// Describe implements [harness.Ability].
func (p Plan) Describe() (harness.Description, error) {
	return harness.Description{ID: cmp.Or(p.ID, "plan"), Tools: []string{"update_plan"}}, nil
}

type planArgs struct {
	Steps []planStep `json:"steps" jsonschema:"Every step, in order."`
}

type planStep struct {
	Step   string `json:"step" jsonschema:"What to do, in one line."`
	Status string `json:"status" jsonschema:"pending, in_progress or completed."`
}

// Bind implements [harness.Ability].
func (p Plan) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	space, name := "plan/"+env.Identity.Session, "session"
	if env.Depth > 0 {
		name = "run/" + env.RunID
	}
	update := func(ctx context.Context, in planArgs) (string, error) {
		text, err := checklist(in.Steps)
		if err != nil {
			return "", &harness.Failure{Kind: "invalid_arguments", Message: err.Error(), Recovery: "Send the whole plan again, corrected."}
		}
		if err := env.Documents.Put(ctx, space, name, text); err != nil {
			return "", fmt.Errorf("store the plan: %w", err)
		}
		return cmp.Or(text, "The plan is now empty."), nil
	}
	load := func(ctx context.Context, _ string) ([]harness.Entry, error) {
		text, err := env.Documents.Get(ctx, space, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("load the plan: %w", err)
		}
		if text == "" {
			return nil, nil
		}
		return []harness.Entry{{Origin: "your plan, from update_plan", Text: text}}, nil
	}
	return harness.Binding{
		// The tool counts as read-only because it changes only the agent's own plan.
		Tools:   []harness.Tool{harness.NewTool("update_plan", updatePlanDescription, harness.ReadOnly, update, harness.Repeatable())},
		Sources: []harness.Source{{ID: cmp.Or(p.ID, "plan"), Load: load, TaskState: true}},
	}, nil
}

var statusMarks = map[string]string{"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}

// checklist validates the steps and formats them as text, one step to a line.
func checklist(steps []planStep) (string, error) {
	if len(steps) > maxPlanSteps {
		return "", fmt.Errorf("the plan has %d steps; the limit is %d", len(steps), maxPlanSteps)
	}
	lines := make([]string, len(steps))
	for i, step := range steps {
		mark, known := statusMarks[step.Status]
		if !known {
			return "", fmt.Errorf("step %d has the status %q: use pending, in_progress or completed", i+1, step.Status)
		}
		words := strings.Fields(step.Step)
		if len(words) == 0 {
			return "", fmt.Errorf("step %d is empty", i+1)
		}
		lines[i] = mark + " " + strings.Join(words, " ")
	}
	text := strings.Join(lines, "\n")
	if len(text) > maxPlanBytes {
		return "", fmt.Errorf("the plan is %d bytes; the limit is %d", len(text), maxPlanBytes)
	}
	return text, nil
}
