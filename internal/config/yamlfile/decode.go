package yamlfile

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/text/suggest"
)

// Decode stores the node's value in the value that v points to. A field that the
// file omits or sets to null is left unchanged, so v may hold defaults.
//
// A struct with json tags is checked for unknown keys even if it implements
// [json.Unmarshaler]. Such a method is assumed only to add a short form, such as a
// string in place of the map.
func (n Node) Decode(v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fmt.Errorf("yamlfile: cannot decode into %T, which is not a pointer to a value", v)
	}
	return n.decode(target.Elem())
}

func (n Node) decode(v reflect.Value) error {
	switch target := v.Addr().Interface().(type) {
	case *Node:
		*target = n
		return nil
	case *json.RawMessage:
		if n.value != nil {
			*target = n.json()
		}
		return nil
	}
	if !n.Exists() {
		return nil
	}
	switch target := v.Addr().Interface().(type) {
	case json.Unmarshaler:
		if n.IsMap() && v.Kind() == reflect.Struct && fieldsOf(v.Type()).tagged {
			if err := n.decodeStruct(reflect.New(v.Type()).Elem()); err != nil {
				return err
			}
		}
		return n.wrap(target.UnmarshalJSON(n.json()))
	case encoding.TextUnmarshaler:
		if n.IsMap() || n.IsList() {
			return n.expected("text")
		}
		return n.wrap(target.UnmarshalText([]byte(n.value.written)))
	}

	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return n.decode(v.Elem())
	case reflect.Struct:
		return n.decodeStruct(v)
	case reflect.Map:
		return n.decodeMap(v)
	case reflect.Slice:
		return n.decodeSlice(v)
	case reflect.String:
		if n.IsMap() || n.IsList() {
			return n.expected("text")
		}
		v.SetString(n.value.written)
		return nil
	case reflect.Bool:
		return n.decodeBool(v)
	}
	if v.CanInt() || v.CanUint() || v.CanFloat() {
		return n.decodeNumber(v)
	}
	return n.wrap(json.Unmarshal(n.json(), v.Addr().Interface()))
}

func (n Node) wrap(err error) error {
	if err == nil {
		return nil
	}
	return n.Errorf("%w", err)
}

func (n Node) expected(what string) error {
	return n.Errorf("expected %s, found %s", what, n.value.describe())
}

func (n Node) decodeStruct(v reflect.Value) error {
	if !n.IsMap() {
		return n.expected("a map of keys and values")
	}
	fields := fieldsOf(v.Type()).byKey
	for _, key := range n.value.keys {
		index, ok := fields[key]
		if !ok {
			return n.field(key).Errorf("unknown key: %s", suggest.For(key, slices.Concat(slices.Sorted(maps.Keys(fields)), n.value.removedKeys)))
		}
		field := v
		for _, i := range index {
			if field.Kind() == reflect.Pointer && field.IsNil() {
				field.Set(reflect.New(field.Type().Elem()))
			}
			field = reflect.Indirect(field).Field(i)
		}
		if err := n.field(key).decode(field); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) decodeMap(v reflect.Value) error {
	if !n.IsMap() {
		return n.expected("a map of keys and values")
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, name := range n.value.keys {
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		field := n.field(name)
		if err := field.decode(element); err != nil {
			return err
		}
		if key.Kind() == reflect.String {
			key.SetString(name)
		} else {
			field.value = unquoted(name)
			if err := field.decode(key); err != nil {
				return err
			}
		}
		v.SetMapIndex(key, element)
	}
	return nil
}

func (n Node) decodeSlice(v reflect.Value) error {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		return n.wrap(json.Unmarshal(n.json(), v.Addr().Interface()))
	}
	if !n.IsList() {
		return n.expected("a list, such as [a, b]")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.value.items), len(n.value.items)))
	for i := range n.value.items {
		if err := n.item(i).decode(v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) decodeBool(v reflect.Value) error {
	switch strings.ToLower(n.value.written) {
	case "true", "yes", "on":
		v.SetBool(true)
	case "false", "no", "off":
		v.SetBool(false)
	default:
		return n.expected("true or false")
	}
	return nil
}

func (n Node) decodeNumber(v reflect.Value) error {
	what := "a whole number"
	if v.CanFloat() {
		what = "a number"
	}
	if n.value.kind != number {
		return n.expected(what)
	}
	outOfRange := func() error { return n.Errorf("%s is out of range", n.value.describe()) }
	float, err := strconv.ParseFloat(n.value.literal, 64)
	if err != nil || len(n.value.literal) > 400 || v.CanFloat() && v.OverflowFloat(float) {
		return outOfRange()
	}
	if v.CanFloat() {
		v.SetFloat(float)
		return nil
	}
	exact, _, err := big.ParseFloat(n.value.literal, 10, 256, big.ToNearestEven)
	if err != nil || !exact.IsInt() {
		return n.expected(what)
	}
	switch whole, _ := exact.Int(nil); {
	case v.CanInt() && whole.IsInt64() && !v.OverflowInt(whole.Int64()):
		v.SetInt(whole.Int64())
	case v.CanUint() && whole.IsUint64() && !v.OverflowUint(whole.Uint64()):
		v.SetUint(whole.Uint64())
	default:
		return outOfRange()
	}
	return nil
}
