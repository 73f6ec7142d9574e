// Package fields copies between structs field by field. It lets a list of
// settings that several structs share grow without a change to the code that
// passes the settings on.
package fields

import "reflect"

// Copy sets each exported field of *to from the field of from that has the same
// name, and leaves the other fields alone. It converts between types such as
// time.Duration and yamlfile.Duration, and panics if two fields of one name have
// types that cannot be converted.
func Copy[To, From any](to *To, from From) {
	source := reflect.ValueOf(from)
	for field, target := range reflect.ValueOf(to).Elem().Fields() {
		if value := source.FieldByName(field.Name); value.IsValid() && field.IsExported() {
			target.Set(value.Convert(field.Type))
		}
	}
}

// Or returns value with each of its zero fields taken from defaults. All the
// fields of T must be exported.
func Or[T any](value, defaults T) T {
	source := reflect.ValueOf(defaults)
	for field, target := range reflect.ValueOf(&value).Elem().Fields() {
		if target.IsZero() {
			target.Set(source.FieldByIndex(field.Index))
		}
	}
	return value
}
