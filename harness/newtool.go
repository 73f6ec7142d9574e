package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/text/plainjson"
)

// NewTool makes a tool from a typed function.
//
// The tool's schema is derived from In, which must be a struct. A field is required
// unless it is omitempty or omitzero, its jsonschema tag describes it to the model,
// and unknown fields are refused. The model sees a result of the type string or
// [Output] as it is, and any other result as JSON.
//
// If no schema can be derived, the definition that holds the tool is invalid.
func NewTool[In, Out any](name, description string, class approvals.Class,
	run func(context.Context, In) (Out, error), options ...ToolOption,
) Tool {
	return withSchema[In](Tool{Name: name, Description: description, Class: class, Run: untyped(run, toOutput)}, options)
}

// withSchema gives a tool the schema of In, and applies the options.
func withSchema[In any](tool Tool, options []ToolOption) Tool {
	draft := toolDraft{Tool: tool, input: reflect.TypeFor[In]()}
	if draft.schema, draft.err = jsonschema.For[In](nil); draft.err != nil {
		return draft.Tool
	}
	if draft.schema.Type != "object" {
		draft.err = fmt.Errorf("its arguments must be a struct, not %v", draft.input)
		return draft.Tool
	}
	for _, option := range options {
		if draft.err = option(&draft); draft.err != nil {
			return draft.Tool
		}
	}
	draft.Schema, draft.err = json.Marshal(draft.schema)
	return draft.Tool
}

// ToolOption adjusts what [NewTool] makes.
type ToolOption func(*toolDraft) error

type toolDraft struct {
	Tool
	input  reflect.Type
	schema *jsonschema.Schema
}

// Repeatable sets [Tool.Repeatable].
func Repeatable() ToolOption {
	return func(d *toolDraft) error {
		d.Repeatable = true
		return nil
	}
}

// Timeout sets [Tool.Timeout].
func Timeout(timeout time.Duration) ToolOption {
	return func(d *toolDraft) error {
		d.Timeout = timeout
		return nil
	}
}

// Reconcile sets [Tool.Reconcile] from a typed function.
func Reconcile[In, Out any](reconcile func(context.Context, In) (Out, error)) ToolOption {
	return func(d *toolDraft) error {
		d.Reconcile = untyped(reconcile, toOutput)
		return d.takes(reflect.TypeFor[In]())
	}
}

// Inspect sets [Tool.Inspect] from a typed function.
func Inspect[In any](inspect func(context.Context, In) (Intent, error)) ToolOption {
	return func(d *toolDraft) error {
		d.Inspect = untyped(inspect, func(intent Intent) (Intent, error) { return intent, nil })
		return d.takes(reflect.TypeFor[In]())
	}
}

// Range limits a numeric field to the values from least to most. field is the field's
// JSON name.
func Range(field string, least, most float64) ToolOption {
	return constrain(field, func(s *jsonschema.Schema) { s.Minimum, s.Maximum = &least, &most })
}

// OneOf limits a string field to the given values. field is the field's JSON name.
func OneOf(field string, values ...string) ToolOption {
	return constrain(field, func(s *jsonschema.Schema) {
		for _, value := range values {
			s.Enum = append(s.Enum, value)
		}
	})
}

func constrain(field string, change func(*jsonschema.Schema)) ToolOption {
	return func(d *toolDraft) error {
		property, ok := d.schema.Properties[field]
		if !ok {
			return fmt.Errorf("its arguments have no field %q", field)
		}
		change(property)
		return nil
	}
}

func (d *toolDraft) takes(input reflect.Type) error {
	if input != d.input {
		return fmt.Errorf("it takes %v, but one of its options takes %v", d.input, input)
	}
	return nil
}

func untyped[In, Out, Result any](f func(context.Context, In) (Out, error), convert func(Out) (Result, error),
) func(context.Context, json.RawMessage) (Result, error) {
	return func(ctx context.Context, args json.RawMessage) (none Result, err error) {
		var in In
		if err := json.Unmarshal(args, &in); err != nil {
			return none, &Failure{Kind: FailInvalidArguments, Message: err.Error(), Recovery: "Correct the arguments and call again."}
		}
		out, err := f(ctx, in)
		if partial, same := any(out).(Result); err != nil && same {
			return partial, err // Policies need the partial intent to decide whether the model may see the error.
		} else if err != nil {
			return none, err
		}
		return convert(out)
	}
}

func toOutput[Out any](out Out) (Output, error) {
	switch out := any(out).(type) {
	case Output:
		return out, nil
	case string:
		return Output{Text: out}, nil
	}
	text, err := plainjson.Marshal(out)
	return Output{Text: string(text)}, err
}

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Describe implements [Ability]. The instance's ID is the tool's name.
func (t Tool) Describe() (Description, error) {
	switch {
	case !toolName.MatchString(t.Name):
		return Description{}, fmt.Errorf("tool %q: a name is 1 to 64 letters, digits, underscores and dashes", t.Name)
	case t.err != nil:
		return Description{}, fmt.Errorf("tool %q: %w", t.Name, t.err)
	case t.Run == nil && t.Remote == nil || len(t.Schema) == 0:
		return Description{}, fmt.Errorf("tool %q needs both Run and Schema", t.Name)
	case t.Remote != nil:
		if err := t.Remote.validate(t.Schema); err != nil {
			return Description{}, err
		}
		return Description{ID: t.Name, Tools: []string{t.Name}, Requirements: []string{t.Remote.requirement()}}, nil
	}
	return Description{ID: t.Name, Tools: []string{t.Name}}, nil
}

// Bind implements [Ability].
func (t Tool) Bind(context.Context, *Env) (Binding, error) { return Binding{Tools: []Tool{t}}, nil }
