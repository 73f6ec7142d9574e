// Package agent provides the abilities with which an agent manages its own work:
// [ReadOutput] reads long tool output, [Plan] keeps a checklist, [RequestInput] asks
// the user a question, and [Subagents] hands a job to another agent.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/belay/belay/abilities/internal/page"
	"github.com/belay/belay/harness"
)

// ReadOutput provides the read_output tool. When a tool's output is too long, the model
// sees a shortened version with an ID, and can pass that ID to read_output to read the
// full text in pages of at most 8 KiB.
type ReadOutput struct {
	// ID defaults to "read_output".
	ID string `json:"id,omitempty"`
}

// Describe implements [harness.Ability].
func (r ReadOutput) Describe() (harness.Description, error) {
	return harness.Description{ID: cmp.Or(r.ID, "read_output"), Tools: []string{"read_output"}}, nil
}

type readOutputArgs struct {
	ID     string `json:"id" jsonschema:"The ID in the notice that output was left out."`
	Offset int    `json:"offset,omitempty" jsonschema:"The byte to start at. Default 0."`
	Find   string `json:"find,omitempty" jsonschema:"Skip ahead to where this exact text next occurs."`
}

// Bind implements [harness.Ability].
func (ReadOutput) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	read := func(ctx context.Context, in readOutputArgs) (string, error) {
		data, err := env.Artifacts.Read(ctx, in.ID)
		if errors.Is(err, fs.ErrNotExist) {
			return "", &harness.Failure{
				Kind:     "not_found",
				Message:  fmt.Sprintf("this session has no stored output %q", in.ID),
				Recovery: "Copy the ID from the notice in the shortened output.",
			}
		} else if err != nil {
			return "", fmt.Errorf("read output %q: %w", in.ID, err)
		}
		return pageOf(string(data), in)
	}
	tool := harness.NewTool("read_output", "Read one page of a tool's output that was too long to show whole.", harness.ReadOnly, read)
	return harness.Binding{Tools: []harness.Tool{tool}}, nil
}

func pageOf(text string, in readOutputArgs) (string, error) {
	if in.Find == "" || in.Offset < 0 || in.Offset > len(text) {
		return page.At(text, in.Offset)
	}
	skip := strings.Index(text[in.Offset:], in.Find)
	if skip < 0 {
		return "", &harness.Failure{
			Kind:     "no_match",
			Message:  fmt.Sprintf("the text to find is not in bytes %d to %d", in.Offset, len(text)),
			Recovery: "Try other text or an earlier offset. Letter case matters.",
		}
	}
	return page.At(text, in.Offset+skip)
}
