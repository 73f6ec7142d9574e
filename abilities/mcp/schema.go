package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	maxSchemaBytes = 64 << 10
	draft7         = "http://json-schema.org/draft-07/schema#"
	draft2020      = "https://json-schema.org/draft/2020-12/schema"
)

// object is a JSON object in a server's schema. Schemas are mended in this form
// because the faulty ones do not decode into a [jsonschema.Schema].
type object = map[string]any

// usableSchema returns a schema that the runtime can check arguments against and
// that providers accept: an object with no union at its root. It reports whether
// the schema now allows more than the server's did.
func usableSchema(input any) (schema json.RawMessage, loosened bool, err error) {
	// The SDK caches what it lists, so the work is done on a copy.
	if schema, err = json.Marshal(input); err != nil {
		return nil, false, err
	}
	if len(schema) > maxSchemaBytes {
		return nil, false, fmt.Errorf("it is %d bytes; the limit is %d", len(schema), maxSchemaBytes)
	}
	root := object{}
	if input != nil && json.Unmarshal(schema, &root) != nil {
		return nil, false, errors.New("it is not a JSON object")
	}
	if kind, typed := root["type"]; typed && kind != "object" {
		return nil, false, fmt.Errorf("it describes %v, not an object", kind)
	}

	settleDraft(root)
	for _, node := range objects(root) {
		loosened = dropUncheckable(node) || loosened
	}
	if err := checkReferences(root); err != nil {
		return nil, false, err
	}
	if slices.ContainsFunc(rootKeywords, func(keyword string) bool { return root[keyword] != nil }) {
		flatten(root)
		loosened = true
	}
	if root["type"] = "object"; root["properties"] == nil {
		root["properties"] = object{}
	}

	if schema, err = json.Marshal(root); err != nil {
		return nil, false, err
	}
	var typed jsonschema.Schema
	if err := json.Unmarshal(schema, &typed); err != nil {
		return nil, false, err
	}
	_, err = typed.Resolve(nil)
	return schema, loosened, err
}

// settleDraft reads a schema as the nearer of the two drafts that can be checked.
func settleDraft(root object) {
	if draft, ok := root["$schema"].(string); ok && strings.Contains(draft, "2020-12") {
		root["$schema"] = draft2020
	} else if ok {
		root["$schema"] = draft7
	}
}

// dropUncheckable removes patterns that Go cannot compile, such as those that
// look ahead, and keywords that old drafts wrote as booleans.
func dropUncheckable(node object) bool {
	before := len(node)
	maps.DeleteFunc(node, func(keyword string, value any) bool {
		switch value := value.(type) {
		case bool:
			return keyword == "exclusiveMinimum" || keyword == "exclusiveMaximum" || keyword == "required"
		case string:
			if keyword == "pattern" {
				_, err := regexp.Compile(value)
				return err != nil
			}
		}
		return false
	})
	return len(node) < before
}

// objects returns every object within a JSON value.
func objects(value any) (found []object) {
	for pending := []any{value}; len(pending) > 0; pending = pending[1:] {
		switch value := pending[0].(type) {
		case object:
			found = append(found, value)
			pending = slices.AppendSeq(pending, maps.Values(value))
		case []any:
			pending = append(pending, value...)
		}
	}
	return found
}

// checkReferences refuses references that leave the schema, and those that lead
// back to themselves with no step into the value: checking one would never end.
func checkReferences(root object) error {
	done := map[string]bool{} // false while a reference is being followed
	var visit func(value any) error
	visit = func(value any) error {
		node, _ := value.(object)
		next := slices.Concat(list(node["allOf"]), list(node["anyOf"]), list(node["oneOf"]))
		for _, keyword := range []string{"not", "if", "then", "else"} {
			if node[keyword] != nil {
				next = append(next, node[keyword])
			}
		}
		for _, keyword := range []string{"dependentSchemas", "dependencies"} {
			dependent, _ := node[keyword].(object)
			next = slices.AppendSeq(next, maps.Values(dependent))
		}
		for _, sub := range next {
			if err := visit(sub); err != nil {
				return err
			}
		}
		if _, dynamic := node["$dynamicRef"].(string); dynamic {
			return errors.New("it has a dynamic reference")
		}
		ref, ok := node["$ref"].(string)
		finished, started := done[ref]
		switch {
		case !ok || finished:
			return nil
		case started:
			return fmt.Errorf("the reference %q leads back to itself", ref)
		case follow(root, ref) == nil:
			return fmt.Errorf("the reference %q is not a path within the schema", ref)
		}
		done[ref] = false
		defer func() { done[ref] = true }()
		return visit(follow(root, ref))
	}
	for _, node := range objects(root) {
		// A nested base would give references other targets than those checked here.
		if _, rebased := node["$id"].(string); rebased {
			delete(node, "$id")
		}
		if err := visit(node); err != nil {
			return err
		}
	}
	return nil
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// follow returns what a JSON pointer such as "#/$defs/a" refers to, or nil.
func follow(root object, ref string) any {
	ref, err := url.PathUnescape(ref)
	steps := strings.Split(ref, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	var at any = root
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list(at)) {
			at = list(at)[i]
		} else {
			node, _ := at.(object)
			at = node[pointerEscapes.Replace(step)]
		}
	}
	return at
}

// rootKeywords are those that providers refuse at the root of a tool's schema.
var rootKeywords = []string{"$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"}

// flatten replaces the root's branches with one object that has the properties
// of them all.
func flatten(root object) {
	merger := merger{root: root, forms: map[string][]any{}, byRef: map[string][]string{}}
	required := merger.merge(root)
	properties := object{}
	for name, forms := range merger.forms {
		if properties[name] = forms[0]; len(forms) > 1 {
			properties[name] = object{"anyOf": forms}
		}
	}
	for _, keyword := range rootKeywords {
		delete(root, keyword)
	}
	delete(root, "required")
	if root["properties"] = properties; len(required) > 0 {
		root["required"] = required
	}
}

type merger struct {
	root object
	// forms holds the different schemas that the branches give each property.
	forms map[string][]any
	byRef map[string][]string
}

// merge gathers a schema's properties, and returns those that it always requires.
func (m merger) merge(value any) (required []string) {
	node, _ := value.(object)
	properties, _ := node["properties"].(object)
	for name, form := range properties {
		if !slices.ContainsFunc(m.forms[name], func(known any) bool { return reflect.DeepEqual(known, form) }) {
			m.forms[name] = append(m.forms[name], form)
		}
	}
	for _, name := range list(node["required"]) {
		required = append(required, fmt.Sprint(name))
	}
	if ref, ok := node["$ref"].(string); ok {
		if _, merged := m.byRef[ref]; !merged {
			m.byRef[ref] = m.merge(follow(m.root, ref))
		}
		required = append(required, m.byRef[ref]...)
	}
	for _, branch := range list(node["allOf"]) {
		required = append(required, m.merge(branch)...)
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		var common []string
		for i, branch := range list(node[keyword]) {
			own := m.merge(branch)
			if i == 0 {
				common = own
			}
			common = slices.DeleteFunc(slices.Clone(common), func(name string) bool { return !slices.Contains(own, name) })
		}
		required = append(required, common...)
	}
	return distinct(required)
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}
