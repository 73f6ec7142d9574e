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

// object is a JSON object in a server's schema. Schemas are repaired in this form,
// because a faulty one may not decode into a [jsonschema.Schema].
type object = map[string]any

// usableSchema converts a server's schema into one that Belay can validate arguments
// against and that providers accept: an object with no union at its root. loosened
// reports whether the result allows more than the original did.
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
	root["type"] = "object"
	if root["properties"] == nil {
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

// settleDraft replaces the schema's declared draft with the nearer of the two drafts
// that the validator supports.
func settleDraft(root object) {
	if draft, ok := root["$schema"].(string); ok && strings.Contains(draft, "2020-12") {
		root["$schema"] = draft2020
	} else if ok {
		root["$schema"] = draft7
	}
}

// dropUncheckable removes the keywords that the validator cannot handle, and reports
// whether there were any. They are patterns that Go cannot compile, such as a
// lookahead, and keywords that old drafts wrote as booleans.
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

// checkReferences refuses a reference to anything outside the schema. It also
// refuses one that leads back to itself without descending into the value, because
// validation would never end.
func checkReferences(root object) error {
	done := map[string]bool{} // The value is false while a reference is being followed.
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
		// An $id changes how the references below it resolve, so they could have other
		// targets than the ones checked here.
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

// rootKeywords are the keywords that providers refuse at the root of a tool's
// schema.
var rootKeywords = []string{"$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"}

// flatten replaces the branches at the root with one object that has the properties
// of every branch.
func flatten(root object) {
	merger := merger{root: root, forms: map[string][]any{}, byRef: map[string][]string{}}
	required := merger.merge(root)
	properties := object{}
	for name, forms := range merger.forms {
		properties[name] = forms[0]
		if len(forms) > 1 {
			properties[name] = object{"anyOf": forms}
		}
	}
	for _, keyword := range rootKeywords {
		delete(root, keyword)
	}
	delete(root, "required")
	root["properties"] = properties
	if len(required) > 0 {
		root["required"] = required
	}
}

// merger collects the properties of a schema's branches for flatten.
type merger struct {
	root object
	// forms holds the different schemas that the branches give each property.
	forms map[string][]any
	// byRef holds the required properties of each reference that is already merged.
	byRef map[string][]string
}

// merge collects a schema's properties, and returns the names of those that are
// required whichever branch applies.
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
