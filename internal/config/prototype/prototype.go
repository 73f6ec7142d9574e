// Package prototype configures a copy of a registered value, such as a watch's
// source, without changing the original. See [Fill].
package prototype

import "reflect"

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
