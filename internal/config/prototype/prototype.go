// Package prototype configures a copy of a registered value, such as a watch's
// source, without changing the original. See [Fill].
package prototype

import (
	"reflect"
	"strings"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/suggest"
)

// Fill makes a shallow copy of example, passes a pointer to the copy to decode,
// and returns the copy. If example is a pointer, the value that it points to is
// copied.
func Fill[T any](example T, decode func(target any) error) (T, error) {
	original := reflect.ValueOf(example)
	value := reflect.Indirect(original)
	target := reflect.New(value.Type())
	target.Elem().Set(value)
	err := decode(target.Interface())
	if original.Kind() != reflect.Pointer {
		target = target.Elem()
	}
	return target.Interface().(T), err
}

// Decode reads a map whose key "type" chooses one of the known values, and whose other keys
// configure a copy of it. If the node does not exist, it returns the zero value.
func Decode[T interface{ Type() string }](node yamlfile.Node, known []T) (adapter T, err error) {
	if !node.Exists() {
		return adapter, nil
	}
	if !node.IsMap() {
		return adapter, node.Errorf("expected a map with a type and its options")
	}
	var name string
	if err := node.At("type").Decode(&name); err != nil {
		return adapter, err
	}
	var names []string
	for _, candidate := range known {
		if strings.EqualFold(candidate.Type(), name) {
			return Fill(candidate, node.Without("type").Decode)
		}
		names = append(names, candidate.Type())
	}
	if name == "" {
		return adapter, node.At("type").Errorf("is required: use one of %s", strings.Join(names, ", "))
	}
	return adapter, node.At("type").Errorf("unknown type %.40q: %s", name, suggest.For(name, names))
}
