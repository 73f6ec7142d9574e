// Package prototype makes configured values from registered examples.
package prototype

import "reflect"

// Fill returns a shallow copy of example, which may be a value or a pointer to
// one, after decode has written to it through the pointer that it is given.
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
