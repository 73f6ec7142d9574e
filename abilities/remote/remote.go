// Package remote lets a harness file use a Temporal activity or workflow as a tool. In Go,
// [harness.NewRemoteTool] does the same and derives the schema from a type.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
)

// Tool is an ability that supplies one remote tool. Its fields are those of [harness.Tool] and
// [harness.Remote].
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	harness.Remote
	// Schema defaults to an object with no properties.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Class may be empty. The tool then counts as an effect, and needs approval.
	Class          approvals.Class `json:"class,omitempty"`
	Repeatable     bool            `json:"repeatable,omitempty"`
	TimeoutSeconds int32           `json:"timeout_seconds,omitempty"`
}

// Describe implements [harness.Ability]. The instance's ID is the tool's name.
func (t Tool) Describe() (harness.Description, error) {
	switch {
	case t.Description == "":
		return harness.Description{}, errors.New("description is missing: tell the model what the tool does")
	case t.TimeoutSeconds < 0:
		return harness.Description{}, errors.New("timeout_seconds cannot be negative")
	}
	// A misspelt class would escape the rules that name the right one.
	if err := t.Class.Validate(); err != nil {
		return harness.Description{}, fmt.Errorf("class: %w", err)
	}
	return t.tool().Describe()
}

// Bind implements [harness.Ability].
func (t Tool) Bind(ctx context.Context, env *harness.Env) (harness.Binding, error) {
	return t.tool().Bind(ctx, env)
}

func (t Tool) tool() harness.Tool {
	if t.Schema == nil {
		t.Schema = json.RawMessage(`{"type":"object","properties":{},"additionalProperties":false}`)
	}
	return harness.Tool{
		Name: t.Name, Description: t.Description, Schema: t.Schema, Class: t.Class, Repeatable: t.Repeatable,
		Timeout: time.Duration(t.TimeoutSeconds) * time.Second, Remote: &t.Remote,
	}
}
