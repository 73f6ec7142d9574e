package transport

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// maxSchemaNodes bounds the expansion of references, which can be exponential.
const maxSchemaNodes = 2000

// schema holds the keywords of JSON Schema that most providers understand.
// Decoding into it drops all others. Belay checks arguments and answers against
// the original schema, so a dropped keyword is still enforced.
type schema struct {
	Type        typeNames         `json:"type,omitempty"`
	Nullable    bool              `json:"nullable,omitempty"`
	Description string            `json:"description,omitempty"`
	Enum        []json.RawMessage `json:"enum,omitempty"`
	Minimum     *float64          `json:"minimum,omitempty"`
	Maximum     *float64          `json:"maximum,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	Properties  properties        `json:"properties,omitempty"`
	Required    []string          `json:"required,omitempty"`
	Additional  json.RawMessage   `json:"additionalProperties,omitempty"`
	AnyOf       []*schema         `json:"anyOf,omitempty"`
}

// typeNames is the keyword "type", which is one name or a list of names.
type typeNames []string

func (t *typeNames) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(t))
}

func (t typeNames) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// properties keeps an object's properties in their written order, because a
// model fills them in that order.
type properties []property

type property struct {
	name   string
	schema *schema
}

func (p properties) has(name string) bool {
	return slices.ContainsFunc(p, func(other property) bool { return other.name == name })
}

func (p properties) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for _, property := range p {
		members = append(members, slices.Concat(encode(property.name), []byte(":"), encode(property.schema)))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

// encode marshals a value that was decoded from JSON, which cannot fail.
func encode(value any) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

// walk visits s and every schema within it, parents first.
func (s *schema) walk(visit func(*schema)) {
	visit(s)
	if s.Items != nil {
		s.Items.walk(visit)
	}
	for _, property := range s.Properties {
		property.schema.walk(visit)
	}
	for _, choice := range s.AnyOf {
		choice.walk(visit)
	}
}

// merge adds the keywords of other that s lacks.
func (s *schema) merge(other *schema) {
	s.Description = cmp.Or(s.Description, other.Description)
	s.Minimum, s.Maximum = cmp.Or(s.Minimum, other.Minimum), cmp.Or(s.Maximum, other.Maximum)
	s.Items = cmp.Or(s.Items, other.Items)
	s.Nullable = s.Nullable || other.Nullable
	fill(&s.Type, other.Type)
	fill(&s.Enum, other.Enum)
	fill(&s.Additional, other.Additional)
	fill(&s.AnyOf, other.AnyOf)
	for _, property := range other.Properties {
		if !s.Properties.has(property.name) {
			s.Properties = append(s.Properties, property)
		}
	}
	for _, name := range other.Required {
		if !slices.Contains(s.Required, name) {
			s.Required = append(s.Required, name)
		}
	}
}

func fill[S ~[]E, E any](list *S, fallback S) {
	if len(*list) == 0 {
		*list = fallback
	}
}

// schemaReader reads a schema document into a tree that has no references.
type schemaReader struct {
	document json.RawMessage
	// open lists the references that are being expanded, to detect recursion.
	open  []string
	nodes int
}

func readSchema(document json.RawMessage) *schema {
	return (&schemaReader{document: document}).read(document)
}

func (r *schemaReader) read(data json.RawMessage) *schema {
	r.nodes++
	var written struct {
		schema
		Ref               string            `json:"$ref"`
		Const             json.RawMessage   `json:"const"`
		Items             json.RawMessage   `json:"items"`
		Properties        json.RawMessage   `json:"properties"`
		PatternProperties json.RawMessage   `json:"patternProperties"`
		AnyOf             []json.RawMessage `json:"anyOf"`
		OneOf             []json.RawMessage `json:"oneOf"`
		AllOf             []json.RawMessage `json:"allOf"`
	}
	// A boolean schema, or a keyword in an older draft's form, reads as absent.
	_ = json.Unmarshal(data, &written)
	s := &written.schema
	if written.Const != nil {
		s.Enum = []json.RawMessage{written.Const}
	}
	if written.PatternProperties != nil {
		s.Additional = json.RawMessage("true")
	}
	if written.Items != nil {
		s.Items = r.read(written.Items)
	}
	s.Properties = r.readProperties(written.Properties)
	for _, choice := range slices.Concat(written.AnyOf, written.OneOf) {
		s.AnyOf = append(s.AnyOf, r.read(choice))
	}
	for _, part := range written.AllOf {
		s.merge(r.read(part))
	}
	if written.Ref != "" {
		s.merge(r.follow(written.Ref))
	}
	return s
}

func (r *schemaReader) readProperties(object json.RawMessage) properties {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return nil
	}
	var list properties
	for decoder.More() {
		key, _ := decoder.Token()
		name, _ := key.(string)
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			break
		}
		list = append(list, property{name, r.read(value)})
	}
	return list
}

// follow expands a reference within the document. One that is recursive, or that
// would make the schema too large, becomes an object of any shape. One that
// points outside the document is never fetched, and allows any value.
func (r *schemaReader) follow(ref string) *schema {
	if slices.Contains(r.open, ref) || r.nodes > maxSchemaNodes {
		return &schema{Type: typeNames{"object"}}
	}
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return &schema{}
	}
	target := r.document
	for _, step := range steps[1:] {
		if unescaped, err := url.PathUnescape(step); err == nil {
			step = unescaped
		}
		var members map[string]json.RawMessage
		_ = json.Unmarshal(target, &members) // A missing target allows any value.
		target = members[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
	}
	r.open = append(r.open, ref)
	s := r.read(target)
	r.open = r.open[:len(r.open)-1]
	return s
}
