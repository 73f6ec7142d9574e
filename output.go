package belay

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay/harness"
)

// SchemaFor returns the JSON Schema of T, for [Request.OutputSchema]. As with the
// arguments of [harness.NewTool], a field of a struct is required unless it is
// omitempty or omitzero, and its jsonschema tag describes it to the model.
func SchemaFor[T any]() (json.RawMessage, error) {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		return nil, fmt.Errorf("derive a JSON Schema from %v: %w", reflect.TypeFor[T](), err)
	}
	return json.Marshal(schema)
}

func checkOutputSchema(data json.RawMessage) error {
	if err := (harness.OutputSchema{Schema: data}).Validate(); err != nil {
		return err
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(data, &schema); err != nil {
		return err
	}
	return checkTypeNames(&schema)
}

// checkTypeNames reports a misspelt type, such as "Object" or "int". The validator
// accepts such a schema, and then refuses every answer.
func checkTypeNames(s *jsonschema.Schema) error {
	if s == nil {
		return nil
	}
	known := []string{"object", "array", "string", "number", "integer", "boolean", "null"}
	for _, name := range append([]string{s.Type}, s.Types...) {
		if name != "" && !slices.Contains(known, name) {
			return fmt.Errorf("schema: %.40q is not a type: use one of %s", name, strings.Join(known, ", "))
		}
	}
	children := slices.Concat([]*jsonschema.Schema{s.Items, s.AdditionalProperties}, s.PrefixItems, s.AllOf, s.AnyOf, s.OneOf)
	for _, named := range []map[string]*jsonschema.Schema{s.Properties, s.Defs, s.Definitions} {
		children = slices.AppendSeq(children, maps.Values(named))
	}
	for _, child := range children {
		if err := checkTypeNames(child); err != nil {
			return err
		}
	}
	return nil
}

// Output waits for a run to end, and decodes its [harness.Result.Output] as a T.
// Unlike [Run.Result], it returns an error if the run does not complete.
func Output[T any](ctx context.Context, run *Run) (output T, err error) {
	result, err := run.Result(ctx)
	switch {
	case err != nil:
		return output, err
	case result.Status != harness.Completed:
		return output, fmt.Errorf("run %s ended as %s (%s): %s", run.ID(), result.Status, result.Reason, result.Error)
	case len(result.Output) == 0:
		return output, fmt.Errorf("run %s has no structured output: set OutputSchema in its request", run.ID())
	}
	if err := json.Unmarshal(result.Output, &output); err != nil {
		return output, fmt.Errorf("decode the output of run %s: %w", run.ID(), err)
	}
	return output, nil
}
