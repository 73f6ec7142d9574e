package agent

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

//go:embed task.md
var taskDescription string

// Subagents provides the task tool, which hands a job to a subagent: a child run with
// its own conversation. The task tool counts as read-only, because the parent's
// approval policies still judge every tool call that the subagent makes.
type Subagents struct {
	// ID defaults to "subagents".
	ID string `json:"id,omitempty"`
	// Kinds maps names to the kinds of subagent that the model must choose from. If it
	// is empty, every subagent has its parent's harness and grants.
	Kinds map[string]Kind `json:"kinds,omitempty"`
}

// Kind configures one kind of subagent, such as a reviewer that can only read.
type Kind struct {
	// Description tells the model when to choose this kind. It is required.
	Description string `json:"description"`
	// Harness is the ID of a harness that the worker has registered. It defaults to the
	// parent's harness.
	Harness string `json:"harness,omitempty"`
	// Instructions are added to the harness's own.
	Instructions string `json:"instructions,omitempty"`
	// Grants restricts the subagent further. A subagent never gets more than its
	// parent's grants allow.
	Grants harness.Grants `json:"grants,omitzero"`
	// Worktree gives each subagent of this kind a git worktree of its own, which starts at the
	// parent's last commit. Its answer names the branch that holds its work.
	Worktree bool `json:"worktree,omitempty"`
}

// Describe implements [harness.Ability].
func (s Subagents) Describe() (harness.Description, error) {
	for _, name := range slices.Sorted(maps.Keys(s.Kinds)) {
		if strings.TrimSpace(name) == "" || strings.TrimSpace(s.Kinds[name].Description) == "" {
			return harness.Description{}, fmt.Errorf("kinds: %q needs both a name and a description, by which the model chooses it", name)
		}
	}
	return harness.Description{ID: cmp.Or(s.ID, "subagents"), Tools: []string{"task"}}, nil
}

type taskArgs struct {
	Prompt string `json:"prompt" jsonschema:"The whole job."`
}

type kindTaskArgs struct {
	Kind string `json:"kind" jsonschema:"The kind of subagent."`
	taskArgs
}

// Bind implements [harness.Ability].
func (s Subagents) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	return harness.Binding{Tools: []harness.Tool{s.tool()}}, nil
}

func (s Subagents) tool() harness.Tool {
	if len(s.Kinds) == 0 {
		return harness.NewTool("task", taskDescription, harness.ReadOnly,
			func(_ context.Context, in taskArgs) (harness.Output, error) { return Kind{}.task(in.Prompt) })
	}
	names := slices.Sorted(maps.Keys(s.Kinds))
	description := taskDescription + "Kinds:"
	for _, name := range names {
		description += fmt.Sprintf("\n- %s: %s", name, s.Kinds[name].Description)
		if s.Kinds[name].Worktree {
			description += " (It works on a git branch of its own, and sees only what is committed.)"
		}
	}
	return harness.NewTool("task", description, harness.ReadOnly,
		func(_ context.Context, in kindTaskArgs) (harness.Output, error) {
			return s.Kinds[in.Kind].task(in.Prompt)
		},
		harness.OneOf("kind", names...))
}

func (k Kind) task(prompt string) (harness.Output, error) {
	if err := harness.ValidateInput(model.Part{Type: model.TextPart, Text: prompt}); err != nil {
		return harness.Output{}, &harness.Failure{Kind: "invalid_arguments", Message: "prompt: " + err.Error(), Recovery: "Describe the job in a few paragraphs."}
	}
	return harness.Output{Task: &harness.Task{Prompt: prompt, Harness: k.Harness, Instructions: k.Instructions, Grants: k.Grants, Worktree: k.Worktree}}, nil
}
