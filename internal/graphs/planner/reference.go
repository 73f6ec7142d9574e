package planner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/graphs/template"
	"github.com/belay/belay/internal/text/suggest"
)

const referenceKey = "$from"

// link checks a step's arguments against their schema, and converts them to
// templates: each {"$from": …} reference becomes a ${…} expression, and all other
// text is escaped. It also returns the IDs of the steps that are referred to.
// stepEntries maps each step's ID to the catalog entry that the step uses.
func link(args, schemaJSON json.RawMessage, stepEntries map[string]entryInfo) (map[string]any, []string, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(schemaJSON, &schema); err != nil {
		return nil, nil, errors.New("the run does not have this entry's tool")
	}
	templates, err := template.Decode(args)
	if err != nil {
		return nil, nil, err
	}
	l := linker{stepEntries: stepEntries}
	if _, whole := templates[referenceKey]; whole {
		return nil, nil, errors.New("a reference stands for one argument, not for all of them")
	}
	if _, err := l.value(templates, &schema); err != nil {
		return nil, nil, err
	}

	literals, err := template.Decode(args)
	if err != nil {
		return nil, nil, err
	}
	blankReferences(literals)
	return templates, l.sources, template.CheckKnown(literals, schemaJSON)
}

// blankReferences replaces each reference in value with a [template.Blank], so
// that the rest can be validated.
func blankReferences(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = blankReferences(value[i])
		}
	case map[string]any:
		if _, refers := value[referenceKey]; refers {
			return template.Blank{}
		}
		for key := range value {
			value[key] = blankReferences(value[key])
		}
	}
	return value
}

// linker converts the arguments of one step to templates, and collects in sources
// the IDs of the steps that they refer to.
type linker struct {
	stepEntries map[string]entryInfo
	sources     []string
}

func (l *linker) value(value any, schema *jsonschema.Schema) (_ any, err error) {
	schema = cmp.Or(schema, &jsonschema.Schema{})
	switch value := value.(type) {
	case string:
		return template.Escape(value), nil
	case []any:
		for i := range value {
			if value[i], err = l.value(value[i], schema.Items); err != nil {
				return nil, fielderr.At(err, i)
			}
		}
	case map[string]any:
		if path, refers := value[referenceKey]; refers {
			text, ok := path.(string)
			if !ok || len(value) > 1 {
				return nil, errors.New(`a reference is {"$from": "ID.text"} or {"$from": "ID.output.FIELD"}, with no other key`)
			}
			return l.reference(text, schema)
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if value[key], err = l.value(value[key], cmp.Or(schema.Properties[key], schema.AdditionalProperties)); err != nil {
				return nil, fielderr.At(err, key)
			}
		}
	}
	return value, nil
}

// reference returns the template that reads a reference such as "ID.output.FIELD".
// It fails unless that value exists in the step's result and has a type that
// wanted accepts.
func (l *linker) reference(path string, wanted *jsonschema.Schema) (string, error) {
	parts := strings.Split(path, ".")
	source, known := l.stepEntries[parts[0]]
	if !known {
		return "", fmt.Errorf("unknown step %.80q: %s", parts[0], suggest.For(parts[0], slices.Sorted(maps.Keys(l.stepEntries))))
	}
	if len(parts) == 1 {
		return "", fmt.Errorf("name a part of the step's result, as in %q", path+".text")
	}
	given := &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"text": {Type: "string"}}}
	if output := new(jsonschema.Schema); json.Unmarshal(source.Output, output) == nil {
		given.Properties["output"] = output
	}
	expression := fmt.Sprintf("state[%q]", parts[0])
	for _, part := range parts[1:] {
		if index, err := strconv.ParseUint(part, 10, 31); err == nil && given.Items != nil {
			given, expression = given.Items, fmt.Sprintf("%s[%d]", expression, index)
		} else if field := given.Properties[part]; field != nil {
			given, expression = field, fmt.Sprintf("%s[%q]", expression, part)
		} else {
			return "", fmt.Errorf("%.120q has no %.80q: %s", path, part, suggest.For(part, slices.Sorted(maps.Keys(given.Properties))))
		}
	}
	if from, to := typesOf(given), typesOf(wanted); !assignable(from, to) {
		return "", fmt.Errorf("%.120q is of type %s, and this takes %s", path, cmp.Or(strings.Join(from, " or "), "any"), strings.Join(to, " or "))
	}
	if !slices.Contains(l.sources, parts[0]) {
		l.sources = append(l.sources, parts[0])
	}
	return "${" + expression + "}", nil
}

// typesOf returns the JSON types that a schema allows, or nil if it allows any
// type.
func typesOf(s *jsonschema.Schema) []string {
	if s.Type != "" {
		return []string{s.Type}
	}
	return s.Types
}

// assignable reports whether every value of one of the types in from also has one
// of the types in to. An empty list means any type.
func assignable(from, to []string) bool {
	unfit := func(t string) bool {
		return !slices.Contains(to, t) && (t != "integer" || !slices.Contains(to, "number"))
	}
	return len(to) == 0 || len(from) > 0 && !slices.ContainsFunc(from, unfit)
}
