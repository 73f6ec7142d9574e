package binding

import (
	"encoding/json"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// jsonTypes are the types of JSON Schema.
var jsonTypes = []string{"string", "integer", "number", "boolean", "array", "object", "null"}

// shapes answers questions about the types and names that one tool's schema
// expects. It looks through references and unions, and ignores other constraints.
type shapes struct {
	root json.RawMessage
	// targets and typesOf are caches. They also end the walk of a circular schema.
	targets map[string]*jsonschema.Schema
	typesOf map[*jsonschema.Schema][]string
}

func newShapes(root json.RawMessage) shapes {
	return shapes{root: root, targets: map[string]*jsonschema.Schema{}, typesOf: map[*jsonschema.Schema][]string{}}
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// target returns the schema that a reference such as "#/$defs/order" points to.
// Any other form of reference gives a schema that allows everything.
func (s shapes) target(ref string) *jsonschema.Schema {
	if known, ok := s.targets[ref]; ok {
		return known
	}
	schema := new(jsonschema.Schema)
	s.targets[ref] = schema
	pointer, _ := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if steps[0] != "#" {
		return schema
	}
	at := s.root
	for _, step := range steps[1:] {
		var items []json.RawMessage
		var members map[string]json.RawMessage
		if i, err := strconv.Atoi(step); err == nil && json.Unmarshal(at, &items) == nil && i >= 0 && i < len(items) {
			at = items[i]
		} else if json.Unmarshal(at, &members) == nil {
			at = members[pointerEscapes.Replace(step)]
		}
	}
	_ = json.Unmarshal(at, schema) // The schema was checked when the tool was bound.
	return schema
}

// types returns the types that a value may have. If it may be a "number", the list
// also has "integer".
func (s shapes) types(schema *jsonschema.Schema) []string {
	if known, ok := s.typesOf[schema]; ok {
		return known
	}
	s.typesOf[schema] = jsonTypes

	allowed := slices.Clone(jsonTypes)
	restrict := func(to []string) {
		allowed = slices.DeleteFunc(allowed, func(name string) bool {
			return !slices.Contains(to, name) && (name != "integer" || !slices.Contains(to, "number"))
		})
	}
	switch {
	case isFalse(schema):
		restrict(nil)
	case schema.Type != "":
		restrict([]string{schema.Type})
	case schema.Types != nil:
		restrict(schema.Types)
	}
	if schema.Enum != nil {
		restrict(typesOfValues(schema.Enum...))
	}
	if schema.Const != nil {
		restrict(typesOfValues(*schema.Const))
	}
	if schema.Ref != "" {
		restrict(s.types(s.target(schema.Ref)))
	}
	for _, part := range schema.AllOf {
		restrict(s.types(part))
	}
	for _, branches := range [][]*jsonschema.Schema{schema.AnyOf, schema.OneOf} {
		var union []string
		for _, branch := range branches {
			union = append(union, s.types(branch)...)
		}
		if len(branches) > 0 {
			restrict(union)
		}
	}
	s.typesOf[schema] = allowed
	return allowed
}

// isFalse reports whether a schema is false, the schema that allows nothing.
func isFalse(schema *jsonschema.Schema) bool {
	return schema.Not != nil && reflect.ValueOf(*schema.Not).IsZero()
}

func typesOfValues(values ...any) (types []string) {
	for _, value := range values {
		encoded, _ := json.Marshal(value) // It was decoded from JSON.
		types = append(types, typeOf(encoded))
	}
	return types
}

// typeOf returns the type of a valid JSON value that has no space around it.
func typeOf(value json.RawMessage) string {
	switch value[0] {
	case '"':
		return "string"
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	if strings.ContainsAny(string(value), ".eE") {
		return "number"
	}
	return "integer"
}

// layout describes the properties or items of a value, according to a schema and all
// its branches. Each schema in a layout is the union of what the branches declare, and
// allows everything if they declare nothing.
type layout struct {
	properties map[string]*jsonschema.Schema
	required   []string
	// others describes the values of a map, whose keys are data and not parameters.
	others *jsonschema.Schema
	items  *jsonschema.Schema
}

func (l layout) names() []string { return slices.Sorted(maps.Keys(l.properties)) }

func (l layout) isMap() bool { return len(l.others.AnyOf) > 0 }

func (s shapes) layout(schema *jsonschema.Schema) layout {
	l := layout{properties: map[string]*jsonschema.Schema{}, others: new(jsonschema.Schema), items: new(jsonschema.Schema)}
	seen := map[*jsonschema.Schema]bool{}
	var visit func(node *jsonschema.Schema, always bool)
	visit = func(node *jsonschema.Schema, always bool) {
		if seen[node] {
			return
		}
		seen[node] = true
		l.add(node)
		if always {
			l.required = append(l.required, node.Required...)
		}
		if node.Ref != "" {
			visit(s.target(node.Ref), always)
		}
		for _, part := range node.AllOf {
			visit(part, always)
		}
		branches := slices.Concat(node.AnyOf, node.OneOf)
		for _, branch := range branches {
			visit(branch, always && len(branches) == 1)
		}
	}
	visit(schema, true)
	return l
}

func (l layout) add(node *jsonschema.Schema) {
	for name, property := range node.Properties {
		if l.properties[name] == nil {
			l.properties[name] = new(jsonschema.Schema)
		}
		l.properties[name].AnyOf = append(l.properties[name].AnyOf, property)
	}
	if others := node.AdditionalProperties; others != nil && !isFalse(others) {
		l.others.AnyOf = append(l.others.AnyOf, others)
	}
	l.others.AnyOf = slices.AppendSeq(l.others.AnyOf, maps.Values(node.PatternProperties))
	l.items.AnyOf = slices.Concat(l.items.AnyOf, node.PrefixItems, node.ItemsArray)
	if node.Items != nil {
		l.items.AnyOf = append(l.items.AnyOf, node.Items)
	}
}
