package template

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
)

// Fit refuses arguments that could not fit their tool's schema,
// whatever their templates give. Those values are checked with the call.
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

// Blank stands for a value that is known only when the call is made.
type Blank struct {
	// text says that it will be a string.
	text bool
}

// MarshalJSON implements [json.Marshaler].
func (Blank) MarshalJSON() ([]byte, error) { return []byte(`""`), nil }

// CheckKnown validates arguments as far as their blanks allow.
func CheckKnown(args map[string]any, schemaJSON json.RawMessage) error {
	var schema jsonschema.Schema
	if err := json.Unmarshal(schemaJSON, &schema); err != nil {
		return err
	}
	loosened := loosen(&schema, args)
	resolved, err := schema.Resolve(nil)
	if err != nil && loosened {
		return nil // A reference led into a part that is gone.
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

// loosen takes from a schema, which may be nil, every rule that could depend on
// the blanks in a value, and reports whether it has any.
func loosen(s *jsonschema.Schema, value any) (open bool) {
	// No blank can come to fit where nothing does, as under an unknown name.
	if s == nil || reflect.DeepEqual(s.Not, &jsonschema.Schema{}) {
		s = &jsonschema.Schema{}
	}
	kept := jsonschema.Schema{Schema: s.Schema, Defs: s.Defs, Definitions: s.Definitions, Type: s.Type, Types: s.Types}
	switch value := value.(type) {
	case Blank:
		if open = true; !value.text {
			kept.Type, kept.Types = "", nil
		}
	case []any:
		if kept.MinItems, kept.MaxItems = s.MinItems, s.MaxItems; s.PrefixItems == nil {
			kept.Items = s.Items
		}
		for _, item := range value {
			open = loosen(kept.Items, item) || open
		}
	case map[string]any:
		if kept.Required, kept.Properties = s.Required, s.Properties; s.PatternProperties == nil {
			kept.AdditionalProperties = s.AdditionalProperties
		}
		for key, field := range value {
			open = loosen(cmp.Or(kept.Properties[key], kept.AdditionalProperties), field) || open
		}
	}
	if open {
		*s = kept
	}
	return open
}
