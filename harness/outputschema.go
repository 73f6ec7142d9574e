package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/schemaref"
)

// OutputSchema is a [CompletionPolicy] that accepts an answer only if it is JSON that
// fits a schema. The JSON, which may be inside a code fence, becomes the run's
// structured output. The model is shown the schema from its first request.
type OutputSchema struct {
	// Schema is a JSON Schema. It cannot refer to another document.
	Schema json.RawMessage `json:"schema"`
}

// Validate reports a schema that is missing or malformed.
func (o OutputSchema) Validate() error {
	_, err := o.resolve()
	return fielderr.At(err, "schema")
}

func (o OutputSchema) resolve() (*jsonschema.Resolved, error) {
	if len(o.Schema) == 0 || string(o.Schema) == "null" {
		return nil, errors.New("the JSON Schema is missing")
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(o.Schema, &schema); err != nil {
		return nil, fmt.Errorf("not a JSON Schema: %w", err)
	}
	if err := schemaref.CheckLoops(o.Schema); err != nil {
		return nil, err
	}
	return schema.Resolve(nil)
}

// Judge implements [CompletionPolicy].
func (o OutputSchema) Judge(_ context.Context, candidate Candidate) (Verdict, error) {
	schema, err := o.resolve()
	if err != nil {
		return Verdict{}, err
	}
	var (
		answer = json.RawMessage(unfence(candidate.Answer))
		value  any
	)
	err = json.Unmarshal(answer, &value)
	if err == nil {
		err = schema.Validate(value)
	}
	if err == nil {
		return Verdict{Action: Accept, Reason: "the answer fits the schema", Output: answer}, nil
	}
	verdict := Verdict{Action: Revise, Reason: "the answer does not fit the schema"}
	lead := fmt.Sprintf("The answer was refused: %.600s\nAnswer again with only JSON that fits this schema:\n\n", err)
	return verdict.instruct(lead, string(o.Schema)), nil
}

var codeFence = regexp.MustCompile("(?is)^```+(?:json)?(.*?)```+$")

// unfence removes a code fence that holds the whole text.
func unfence(text string) string {
	text = strings.TrimSpace(text)
	if inside := codeFence.FindStringSubmatch(text); inside != nil {
		return strings.TrimSpace(inside[1])
	}
	return text
}
