package yamlfile

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// fields describes how to decode a map into a struct type. byKey gives the index
// path of the field for each key, and tagged is set if any field is named by a
// json tag.
type fields struct {
	byKey  map[string][]int
	tagged bool
}

var fieldCache sync.Map // reflect.Type to fields

func fieldsOf(t reflect.Type) fields {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(fields)
	}
	found := fields{byKey: map[string][]int{}}
	found.collect(t, nil)
	fieldCache.Store(t, found)
	return found
}

// collect adds the fields of t, including those of embedded structs. As in Go, a
// field hides a more deeply embedded one with the same key.
func (f *fields) collect(t reflect.Type, prefix []int) {
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		index := slices.Concat(prefix, field.Index)
		inner := field.Type
		if inner.Kind() == reflect.Pointer && field.IsExported() {
			inner = inner.Elem()
		}
		switch key := cmp.Or(name, field.Name); {
		case tag == "-":
		case field.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			f.collect(inner, index)
		case field.IsExported() && (f.byKey[key] == nil || len(index) < len(f.byKey[key])):
			f.byKey[key] = index
			f.tagged = f.tagged || name != ""
		}
	}
}
