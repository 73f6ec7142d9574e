package bigjson

import (
	"crypto/rand"
	"encoding"
	"encoding/json"
	"reflect"
)

// maxDepth ends the search in a value that contains itself, which encoding/json then reports.
const maxDepth = 16

// aside holds the long strings and raw messages of a value, in the order in which they are encoded.
type aside struct {
	long   int
	values []any
	// placeholder is random, so that no other text of the value can be taken for it.
	placeholder string
}

// setAside returns a copy of value that has a placeholder for each string or raw message of at
// least long bytes. It looks in structs, slices and pointers, but not in maps.
func setAside(value any, long int) (any, *aside) {
	a := &aside{long: long}
	if short, changed := a.shorten(reflect.ValueOf(value), 0); changed {
		return short.Interface(), a
	}
	return value, a
}

func (a *aside) add(value any) {
	if a.placeholder == "" {
		a.placeholder = rand.Text()
	}
	a.values = append(a.values, value)
}

func (a *aside) quotedPlaceholder() []byte { return []byte(`"` + a.placeholder + `"`) }

// shorten returns a copy of v with placeholders, if v needs any. It never changes v.
func (a *aside) shorten(v reflect.Value, depth int) (short reflect.Value, changed bool) {
	if !v.IsValid() || depth > maxDepth {
		return short, false
	}
	switch t := v.Type(); {
	case t == reflect.TypeFor[string]() && v.Len() >= a.long:
		a.add(v.String())
		return reflect.ValueOf(a.placeholder), true
	case t == reflect.TypeFor[json.RawMessage]() && v.Len() >= a.long:
		a.add(v.Interface())
		return reflect.ValueOf(json.RawMessage(a.quotedPlaceholder())), true
	case t.Kind() == reflect.Interface:
		return a.shorten(v.Elem(), depth+1)
	case t.Kind() == reflect.Pointer && !encodesItself(t.Elem()):
		if elem, changed := a.shorten(v.Elem(), depth+1); changed {
			short = reflect.New(t.Elem())
			short.Elem().Set(elem)
		}
	case t.Kind() == reflect.Struct && !encodesItself(t):
		short = a.shortenStruct(v, depth)
	case t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8 && !encodesItself(t):
		short = a.shortenSlice(v, depth)
	}
	return short, short.IsValid()
}

func (a *aside) shortenStruct(v reflect.Value, depth int) (short reflect.Value) {
	for i := range v.NumField() {
		if !v.Field(i).CanInterface() {
			continue
		}
		if field, changed := a.shorten(v.Field(i), depth+1); changed {
			if !short.IsValid() {
				short = reflect.New(v.Type()).Elem()
				short.Set(v)
			}
			short.Field(i).Set(field)
		}
	}
	return short
}

func (a *aside) shortenSlice(v reflect.Value, depth int) (short reflect.Value) {
	for i := range v.Len() {
		if elem, changed := a.shorten(v.Index(i), depth+1); changed {
			if !short.IsValid() {
				short = reflect.MakeSlice(v.Type(), v.Len(), v.Len())
				reflect.Copy(short, v)
			}
			short.Index(i).Set(elem)
		}
	}
	return short
}

// encodesItself reports whether a type has a method that encoding/json calls. Such a method
// must see the real text.
func encodesItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}
