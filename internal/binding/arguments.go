package binding

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/plainjson"
)

const (
	maxArgumentDepth  = 32
	maxSignatureDepth = 3
	maxSignatureBytes = 1500
)

// Validate checks arguments against the tool's schema, if it has one.
func (t Tool) Validate(args json.RawMessage) error {
	var value any
	if err := json.Unmarshal(args, &value); err != nil || t.schema == nil {
		return err
	}
	return t.schema.Validate(value)
}

// Correct fixes those mistakes in a model's arguments whose intended meaning is
// certain. It makes these changes at any depth:
//
//   - A null, quoted or not, is removed if its parameter takes neither null nor that string.
//   - A whole number such as 2.0 loses its fraction if its parameter takes only integers.
//   - A string that holds a number, a boolean, an array or an object becomes that
//     value, if its parameter takes such a value and no string.
//   - A name that differs from exactly one parameter only in letter case,
//     underscores and dashes becomes that parameter's name.
//
// Other valid arguments, and any that are not complete JSON, are returned as they are.
// Numbers keep all their digits. The result may still be invalid for another
// reason, so the caller must validate it.
func (t Tool) Correct(args json.RawMessage) json.RawMessage {
	// JSON Schema counts 2.0 as an integer, but a Go tool cannot decode it as one.
	if t.schema == nil || !json.Valid(args) || t.Validate(args) == nil && !hasZeroFraction(args) {
		return args
	}
	corrected, err := newShapes(t.Schema).correct(bytes.TrimSpace(args), t.schema.Schema(), 0)
	if err != nil {
		return args
	}
	return corrected
}

// zeroFraction matches a whole number that is written with a fraction, and captures the
// number without it.
var zeroFraction = regexp.MustCompile(`^(-?\d+)\.0+$`)

func hasZeroFraction(args json.RawMessage) bool {
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if number, ok := token.(json.Number); ok && zeroFraction.MatchString(string(number)) {
			return true
		}
	}
	return false
}

// asInteger removes a zero fraction from a number, unless any number is allowed.
func asInteger(value json.RawMessage, allowed []string) json.RawMessage {
	if slices.Contains(allowed, "number") || !slices.Contains(allowed, "integer") {
		return value
	}
	return zeroFraction.ReplaceAll(value, []byte("$1"))
}

var errNotCorrectable = errors.New("the arguments give a name twice, or are nested too deeply")

func (s shapes) correct(value json.RawMessage, schema *jsonschema.Schema, depth int) (json.RawMessage, error) {
	if depth > maxArgumentDepth {
		return nil, errNotCorrectable
	}
	value = unquote(asInteger(value, s.types(schema)), s.types(schema))
	switch typeOf(value) {
	case "array":
		return s.correctArray(value, s.layout(schema), depth)
	case "object":
		return s.correctObject(value, s.layout(schema), depth)
	}
	return value, nil
}

// unquote returns the JSON value inside a string, if the parameter allows that value's
// type and does not allow strings. Otherwise it returns the value unchanged.
func unquote(value json.RawMessage, allowed []string) json.RawMessage {
	var text string
	if slices.Contains(allowed, "string") || json.Unmarshal(value, &text) != nil {
		return value
	}
	text = strings.TrimSpace(text)
	if lower := strings.ToLower(text); lower == "true" || lower == "false" {
		text = lower
	}
	inner := asInteger(json.RawMessage(text), allowed)
	if json.Valid(inner) && slices.Contains(allowed, typeOf(inner)) {
		return inner
	}
	return value
}

func (s shapes) correctArray(value json.RawMessage, l layout, depth int) (_ json.RawMessage, err error) {
	var items []json.RawMessage
	if err := json.Unmarshal(value, &items); err != nil {
		return nil, err
	}
	for i := range items {
		if items[i], err = s.correct(items[i], l.items, depth+1); err != nil {
			return nil, err
		}
	}
	return plainjson.Marshal(items)
}

func (s shapes) correctObject(value json.RawMessage, l layout, depth int) (json.RawMessage, error) {
	names, values, err := members(value)
	if err != nil {
		return nil, err
	}
	var kept [][]byte
	for _, given := range names {
		name := l.parameterFor(given, names)
		schema, declared := l.properties[name]
		if !declared {
			schema = l.others
		}
		quotedNull := declared && string(values[given]) == `"null"` && !slices.Contains(s.types(schema), "string")
		if quotedNull || typeOf(values[given]) == "null" {
			// In a map, a null may ask for the key to be deleted, so it stays.
			if declared && !slices.Contains(s.types(schema), "null") || !declared && len(l.properties) > 0 && !l.isMap() {
				continue
			}
		}
		corrected, err := s.correct(values[given], schema, depth+1)
		if err != nil {
			return nil, err
		}
		quoted, _ := plainjson.Marshal(name) // A string cannot fail.
		kept = append(kept, slices.Concat(quoted, []byte(":"), corrected))
	}
	return slices.Concat([]byte("{"), bytes.Join(kept, []byte(",")), []byte("}")), nil
}

// members returns an object's names in the order written, and its values. It
// refuses a name given twice, since a policy and a tool might read different values.
func members(object json.RawMessage) (names []string, values map[string]json.RawMessage, err error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return nil, nil, err
	}
	values = map[string]json.RawMessage{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, nil, err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return nil, nil, err
		}
		name, _ := token.(string)
		if values[name] != nil {
			return nil, nil, errNotCorrectable
		}
		names, values[name] = append(names, name), value
	}
	return names, values, nil
}

// parameterFor returns the parameter that a given name certainly stands for, or
// else the name itself. It is not certain if several parameters, or several of
// the given names, are spellings of the same name.
func (l layout) parameterFor(name string, given []string) string {
	if l.properties[name] != nil || l.isMap() {
		return name
	}
	if parameters := spellingsOf(name, l.names()); len(parameters) == 1 && len(spellingsOf(name, given)) == 1 {
		return parameters[0]
	}
	return name
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

func spellingsOf(name string, among []string) []string {
	name = withoutSeparators.Replace(name)
	return slices.DeleteFunc(slices.Clone(among), func(other string) bool {
		return !strings.EqualFold(name, withoutSeparators.Replace(other))
	})
}

// Signature describes the tool's arguments in one bounded line, for a model that
// got them wrong: "{path: string, start_line?: integer}". It is empty if the tool
// has no schema.
func (t Tool) Signature() string {
	if t.schema == nil {
		return ""
	}
	return clip.Line(newShapes(t.Schema).signature(t.schema.Schema(), 0), maxSignatureBytes)
}

func (s shapes) signature(schema *jsonschema.Schema, depth int) string {
	types, l := s.types(schema), s.layout(schema)
	if len(types) == len(jsonTypes) && len(l.properties) == 0 {
		return "any"
	}
	var forms []string
	for _, name := range types {
		switch {
		case name == "null" && len(types) > 1, name == "integer" && slices.Contains(types, "number"):
		case name == "array" && depth < maxSignatureDepth:
			forms = append(forms, "["+s.signature(l.items, depth+1)+"]")
		case name == "object" && depth < maxSignatureDepth && !l.isMap():
			forms = append(forms, s.objectSignature(l, depth))
		default:
			forms = append(forms, name)
		}
	}
	return strings.Join(forms, " or ")
}

// objectSignature puts required parameters first, so that they survive if the
// signature is cut short.
func (s shapes) objectSignature(l layout, depth int) string {
	var required, optional []string
	for _, name := range l.names() {
		form := s.signature(l.properties[name], depth+1)
		if slices.Contains(l.required, name) {
			required = append(required, name+": "+form)
		} else {
			optional = append(optional, name+"?: "+form)
		}
	}
	return clip.Line("{"+strings.Join(append(required, optional...), ", ")+"}", maxSignatureBytes)
}
