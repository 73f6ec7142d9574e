package template

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
)

// Fit returns an error if the arguments cannot fit the tool's schema, whatever
// values their expressions produce. Those values are checked later, when the call
// is made.
func (a Arguments) Fit(schema json.RawMessage) error {
	args, err := a.walk(func(t template) (any, error) {
		if len(t.holes) == 0 {
			return t.literals[0], nil
		}
		return Blank{text: !t.keepsType()}, nil
	})
	if err != nil {
		return err
	}
	if err := CheckKnown(args, schema); err != nil {
		return fmt.Errorf("the args do not fit %s: %w", a.Tool, err)
	}
	return nil
}

// Blank is a placeholder for a value that is not known until the call is made.
type Blank struct {
	// text is set if the value will be a string.
	text bool
}

// MarshalJSON encodes a blank as an empty string.
func (Blank) MarshalJSON() ([]byte, error) { return []byte(`""`), nil }

// CheckKnown validates arguments that may contain [Blank] values. It ignores every
// rule of the schema that could depend on what replaces a blank.
func CheckKnown(args map[string]any, schemaJSON json.RawMessage) error {
	var schema jsonschema.Schema
	if err := json.Unmarshal(schemaJSON, &schema); err != nil {
		return err
	}
	loosened := loosen(&schema, args)
	resolved, err := schema.Resolve(nil)
	if err != nil && loosened {
		return nil // A $ref points into a part of the schema that loosen removed.
	} else if err != nil {
		return err
	}
	var value any
	encoded, err := json.Marshal(args)
	if err == nil {
		err = json.Unmarshal(encoded, &value)
	}
	if err != nil {
		return err
	}
	return resolved.Validate(value)
}

// loosen removes from the schema s, which may be nil, every rule that could depend
// on a blank in value. It reports whether value contains a blank.
func loosen(s *jsonschema.Schema, value any) (hasBlank bool) {
	// A schema that rejects everything, such as that of an unknown property, must
	// still reject a blank. Work on a throwaway schema so that it stays unchanged.
	if s == nil || reflect.DeepEqual(s.Not, &jsonschema.Schema{}) {
		s = &jsonschema.Schema{}
	}
	kept := jsonschema.Schema{Schema: s.Schema, Defs: s.Defs, Definitions: s.Definitions, Type: s.Type, Types: s.Types}
	switch value := value.(type) {
	case Blank:
		hasBlank = true
		if !value.text {
			kept.Type, kept.Types = "", nil
		}
	case []any:
		kept.MinItems, kept.MaxItems = s.MinItems, s.MaxItems
		if s.PrefixItems == nil {
			kept.Items = s.Items
		}
		for _, item := range value {
			hasBlank = loosen(kept.Items, item) || hasBlank
		}
	case map[string]any:
		kept.Required, kept.Properties = s.Required, s.Properties
		if s.PatternProperties == nil {
			kept.AdditionalProperties = s.AdditionalProperties
		}
		for key, field := range value {
			hasBlank = loosen(cmp.Or(kept.Properties[key], kept.AdditionalProperties), field) || hasBlank
		}
	}
	if hasBlank {
		*s = kept
	}
	return hasBlank
}
