// Package schemaref checks the references in a JSON Schema before the schema is
// used. The validator follows references without any limit, so a loop of them
// would overflow the stack of the worker.
package schemaref

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// maxValues bounds the size of a schema after its references are expanded.
const maxValues = 20_000

// sameValue lists the keywords whose schemas apply to the same value as the
// schema that holds them, and not to a property or an item of that value.
var sameValue = []string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}

// CheckLoops returns an error if validation could follow references for ever
// without moving into the value. A recursive schema, such as that of a tree, is
// valid. Only references that are JSON pointers are followed.
func CheckLoops(schema json.RawMessage) error {
	var root any
	if err := json.Unmarshal(schema, &root); err != nil {
		return err
	}
	return eachObject(root, func(object map[string]any) error {
		e := expansion{root: root, enter: func(key string) bool { return slices.Contains(sameValue, key) }}
		return e.walk(object, nil)
	})
}

// CheckBounded is the stricter check for a schema from an untrusted caller. It
// requires that every reference is a JSON pointer, and that replacing each by its
// target gives a small schema. That rules out recursion, which can make the time
// to validate an answer exponential in the answer's depth.
func CheckBounded(schema json.RawMessage) error {
	var root any
	if err := json.Unmarshal(schema, &root); err != nil {
		return err
	}
	if object, ok := root.(map[string]any); ok {
		delete(object, "$id") // Only a nested $id changes what a pointer refers to.
	}
	err := eachObject(root, func(object map[string]any) error {
		ref, hasRef := object["$ref"].(string)
		_, hasID := object["$id"].(string)
		_, hasDynamicRef := object["$dynamicRef"].(string)
		if hasID || hasDynamicRef || hasRef && target(root, ref) == nil {
			return errors.New(`write each reference like "$ref": "#/$defs/NAME", and use no $dynamicRef or nested $id`)
		}
		return nil
	})
	if err != nil {
		return err
	}
	e := expansion{root: root, enter: func(string) bool { return true }}
	return e.walk(root, nil)
}

// expansion visits a schema as if each reference were replaced by its target.
type expansion struct {
	root any
	// enter reports whether to visit the value of a key.
	enter  func(key string) bool
	values int
}

// walk visits value, which it reached by following the references in path.
func (e *expansion) walk(value any, path []string) error {
	e.values++
	if e.values > maxValues {
		return fmt.Errorf("the schema has more than %d values when its references are expanded", maxValues)
	}
	children, _ := value.([]any)
	object, _ := value.(map[string]any)
	for key, child := range object {
		if e.enter(key) {
			children = append(children, child)
		}
	}
	for _, child := range children {
		if err := e.walk(child, path); err != nil {
			return err
		}
	}
	ref, ok := object["$ref"].(string)
	if !ok {
		return nil
	}
	if slices.Contains(path, ref) {
		return fmt.Errorf("the reference %.80q leads back to itself", ref)
	}
	return e.walk(target(e.root, ref), append(path, ref))
}

// target returns the value that a reference such as "#/$defs/a" points to. It
// returns nil for a reference of any other form.
func target(root any, ref string) any {
	ref, err := url.PathUnescape(ref)
	parts := strings.Split(ref, "/")
	if err != nil || parts[0] != "#" {
		return nil
	}
	value, unescape := root, strings.NewReplacer("~1", "/", "~0", "~")
	for _, part := range parts[1:] {
		list, _ := value.([]any)
		object, _ := value.(map[string]any)
		value = object[unescape.Replace(part)]
		if i, err := strconv.Atoi(part); err == nil && i >= 0 && i < len(list) {
			value = list[i]
		}
	}
	return value
}

func eachObject(value any, visit func(map[string]any) error) error {
	children, _ := value.([]any)
	if object, ok := value.(map[string]any); ok {
		if err := visit(object); err != nil {
			return err
		}
		for _, child := range object {
			children = append(children, child)
		}
	}
	for _, child := range children {
		if err := eachObject(child, visit); err != nil {
			return err
		}
	}
	return nil
}
