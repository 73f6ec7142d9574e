package transport

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// objectSchema returns a tool's schema with the keywords "type" and
// "properties". Several servers refuse a schema without them, even for a tool
// that takes no arguments.
func objectSchema(document json.RawMessage) json.RawMessage {
	var keywords map[string]json.RawMessage
	if json.Unmarshal(document, &keywords) != nil || keywords == nil {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	if keywords["type"] != nil && keywords["properties"] != nil {
		return document
	}
	keywords["type"] = json.RawMessage(`"object"`)
	if keywords["properties"] == nil {
		keywords["properties"] = json.RawMessage("{}")
	}
	return encode(keywords)
}

// SimpleSchema rewrites a tool's schema in the subset of JSON Schema that Gemini
// and Ollama understand. The result has no references, gives each value at most
// one type, and is a plain object at the top.
func SimpleSchema(document json.RawMessage) json.RawMessage {
	root := readSchema(document)
	for _, choice := range root.AnyOf {
		root.merge(&schema{Properties: choice.Properties})
	}
	root.Type, root.AnyOf = typeNames{"object"}, nil
	root.walk((*schema).simplify)
	return encode(root)
}

func (s *schema) simplify() {
	s.removeNull()
	for len(s.AnyOf) == 1 {
		only := s.AnyOf[0]
		s.AnyOf = nil
		s.merge(only)
		s.removeNull()
	}
	s.simplifyEnum()
	if len(s.Type) > 1 {
		s.splitTypes()
	}
	if slices.Contains(s.Type, "array") && s.Items == nil {
		s.Items = &schema{}
	}
	s.Additional = nil
	s.Required = slices.DeleteFunc(s.Required, func(name string) bool { return !s.Properties.has(name) })
}

// removeNull replaces each way of allowing null with OpenAPI's "nullable".
func (s *schema) removeNull() {
	before := len(s.Type) + len(s.AnyOf) + len(s.Enum)
	s.Type = slices.DeleteFunc(s.Type, func(name string) bool { return name == "null" })
	s.AnyOf = slices.DeleteFunc(s.AnyOf, func(choice *schema) bool { return slices.Equal(choice.Type, typeNames{"null"}) })
	s.Enum = slices.DeleteFunc(s.Enum, func(value json.RawMessage) bool { return string(value) == "null" })
	s.Nullable = s.Nullable || len(s.Type)+len(s.AnyOf)+len(s.Enum) < before
}

// simplifyEnum moves an enumeration into the description unless all its values
// are strings, because Gemini refuses any other.
func (s *schema) simplifyEnum() {
	var values []string
	allStrings := true
	for _, value := range s.Enum {
		values = append(values, string(value))
		allStrings = allStrings && bytes.HasPrefix(value, []byte(`"`))
	}
	switch {
	case !allStrings:
		s.Description = strings.TrimSpace(s.Description + " One of: " + strings.Join(values, ", ") + ".")
		s.Enum = nil
	case len(values) > 0:
		s.Type = typeNames{"string"}
	}
}

// splitTypes replaces a list of types with one choice for each type.
func (s *schema) splitTypes() {
	split := schema{Nullable: s.Nullable, Description: s.Description}
	for _, name := range s.Type {
		choice := &schema{Type: typeNames{name}}
		switch name {
		case "array":
			choice.Items = s.Items
		case "object":
			choice.Properties, choice.Required = s.Properties, s.Required
		case "integer", "number":
			choice.Minimum, choice.Maximum = s.Minimum, s.Maximum
		}
		split.AnyOf = append(split.AnyOf, choice)
	}
	*s = split
}

// ClosedSchema rewrites an output schema for Anthropic's structured output, in
// which every object must list all its properties and numbers have no bounds. It
// returns nil if that would rule out an answer that the schema asks for, such as
// a map with arbitrary keys or a recursive structure.
func ClosedSchema(document json.RawMessage) json.RawMessage {
	root := readSchema(document)
	closable := true
	root.walk(func(s *schema) {
		closable = closable && s.closable()
		s.Minimum, s.Maximum, s.Nullable = nil, nil, false
		if slices.Contains(s.Type, "object") {
			s.Additional = json.RawMessage("false")
		}
	})
	if !closable {
		return nil
	}
	return encode(root)
}

// closable reports whether s describes its value completely.
func (s *schema) closable() bool {
	switch {
	case slices.Contains(s.Type, "object"):
		unlisted := slices.ContainsFunc(s.Required, func(name string) bool { return !s.Properties.has(name) })
		return len(s.Properties) > 0 && len(s.AnyOf) == 0 && !unlisted && (s.Additional == nil || string(s.Additional) == "false")
	case slices.Contains(s.Type, "array"):
		return s.Items != nil
	}
	return len(s.Type)+len(s.AnyOf)+len(s.Enum) > 0
}

// DescribesObject reports whether a schema's value is an object. OpenAI's
// structured output accepts no other schema.
func DescribesObject(document json.RawMessage) bool {
	var root struct{ Type string }
	return json.Unmarshal(document, &root) == nil && root.Type == "object"
}

// FitsStrictMode reports whether a schema follows the main rules of OpenAI's
// strict mode: every object requires all its properties and forbids others.
func FitsStrictMode(document json.RawMessage) bool {
	fits := true
	readSchema(document).walk(func(s *schema) {
		fits = fits && s.closable()
		if slices.Contains(s.Type, "object") {
			fits = fits && s.Additional != nil && len(s.Required) == len(s.Properties)
		}
	})
	return fits
}
