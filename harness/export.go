package harness

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/text/plainjson"
)

// exported is a manifest that inherits nothing.
type exported struct {
	Version         int              `json:"version"`
	ID              string           `json:"id"`
	Description     string           `json:"description"`
	Instructions    string           `json:"instructions"`
	Abilities       []any            `json:"abilities"`
	Models          map[string]Model `json:"models"`
	Budgets         budgets.Limits   `json:"budgets"`
	Limits          Limits           `json:"limits"`
	Grants          Grants           `json:"grants"`
	Policy          approvals.Rules  `json:"policy"`
	Driver          Driver           `json:"driver"`
	Controller      object           `json:"controller"`
	Context         exportedContext  `json:"context"`
	Completion      []any            `json:"completion"`
	RevisionEffects bool             `json:"revision_effects"`
	Setup           string           `json:"setup,omitempty"`
}

type exportedContext struct {
	ContextPolicy
	Builder object `json:"builder"`
}

// Export returns a definition as a manifest in canonical JSON: keys are sorted,
// nothing is inherited, and each entry has its version. Root is omitted and paths
// stay as they were written, so the result does not depend on where the project is.
// If the definition holds something that a manifest cannot express, such as a
// function or a type that the catalog lacks, the error names that part.
func (c Catalog) Export(d Definition) ([]byte, error) {
	data, err := c.export(d)
	if err != nil {
		return nil, fmt.Errorf("harness %.80q cannot be exported: %w", d.ID, err)
	}
	return data, nil
}

// Hash returns the SHA-256 of [Catalog.Export], in hexadecimal.
func (c Catalog) Hash(d Definition) (string, error) {
	data, err := c.Export(d)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:]), nil
}

func (c Catalog) export(d Definition) ([]byte, error) {
	summary, err := d.describe()
	if err != nil {
		return nil, err
	}
	if d.Controller != nil {
		return nil, errors.New("its controller is code")
	}
	for i, policy := range d.Policies {
		if _, ok := policy.(approvals.Rules); !ok {
			return nil, fielderr.At(fmt.Errorf("%T is code, and only approvals.Rules are data", policy), "policy", i)
		}
	}
	out := exported{
		Version: manifestVersion, ID: d.ID, Description: d.Description, Instructions: d.Instructions,
		Budgets: d.Budgets, Limits: d.Limits, Grants: d.Grants, Policy: summary.Policy,
		Driver: d.Driver, Context: exportedContext{ContextPolicy: d.Context}, RevisionEffects: d.RevisionEffects, Setup: d.Setup,
	}
	if len(d.Models) > 0 {
		out.Models = d.Models
	}
	if out.Abilities, err = exportEach(c, d.Abilities); err != nil {
		return nil, fielderr.At(err, "abilities")
	}
	if out.Completion, err = exportEach(c, d.Completion); err != nil {
		return nil, fielderr.At(err, "completion")
	}
	if d.Control != nil {
		if out.Controller, err = c.exportEntry(reflect.TypeFor[Control](), d.Control); err != nil {
			return nil, fielderr.At(err, "controller")
		}
	}
	if d.Context.Builder != nil {
		out.Context.ContextPolicy.Builder = nil
		if out.Context.Builder, err = c.exportEntry(reflect.TypeFor[ContextBuilder](), d.Context.Builder); err != nil {
			return nil, fielderr.At(err, "context", "builder")
		}
	}
	tree, err := plain(reflect.ValueOf(out))
	if err != nil {
		return nil, err
	}

	data, err := plainjson.MarshalIndent(tree, "  ")
	if err != nil {
		return nil, err
	}
	_, err = c.Parse("the export", data)
	return append(data, '\n'), err
}

func exportEach[T any](c Catalog, values []T) (entries []any, err error) {
	for i, value := range values {
		entry, err := c.exportEntry(reflect.TypeFor[T](), value)
		if err != nil {
			return nil, fielderr.At(err, i)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// object is a JSON object that is about to be encoded. Encoding a map sorts its keys.
type object = map[string]any

func (c Catalog) exportEntry(serves reflect.Type, value any) (object, error) {
	if tool, ok := value.(Tool); ok {
		if !slices.ContainsFunc(c.Tools, tool.sameAs) {
			return nil, fmt.Errorf("the tool %q is code, and is not among the catalog's tools", tool.Name)
		}
		return object{"type": toolType, "name": tool.Name}, nil
	}
	at := slices.IndexFunc(c.Factories, func(f Factory) bool {
		return f.serves == serves && pointee(f.makes) == pointee(reflect.TypeOf(value))
	})
	if at < 0 {
		return nil, fmt.Errorf("the catalog has no factory for %T", value)
	}
	tree, err := plain(reflect.ValueOf(value))
	if err != nil {
		return nil, err
	}
	options, ok := tree.(object)
	if !ok || options["type"] != nil || options["version"] != nil {
		return nil, fmt.Errorf("%T must be a struct with no option called type or version", value)
	}
	options["type"], options["version"] = c.Factories[at].name, c.Factories[at].version
	return options, nil
}

func (t Tool) sameAs(other Tool) bool {
	return t.Name == other.Name && t.Description == other.Description && t.Class == other.Class && bytes.Equal(t.Schema, other.Schema)
}

// plain converts a value to maps, slices and scalars. Unlike encoding/json, it omits
// only zero values. An empty list, which may mean "none", therefore differs from an
// absent list, and a field that is set but has no JSON form is an error.
func plain(v reflect.Value) (any, error) {
	if kind := v.Kind(); (kind == reflect.Pointer || kind == reflect.Interface) && v.IsNil() {
		return nil, nil
	}
	if v.Kind() == reflect.Interface && v.NumMethod() > 0 || v.Kind() == reflect.Func || v.Kind() == reflect.Chan {
		return nil, fmt.Errorf("a %v is code", v.Type())
	}
	addressable := reflect.New(v.Type())
	addressable.Elem().Set(v)
	switch addressable.Interface().(type) {
	case json.Marshaler, encoding.TextMarshaler, *[]byte:
		return reencode(addressable.Interface())
	}

	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return plain(v.Elem())
	case reflect.Struct:
		return plainStruct(v)
	case reflect.Slice, reflect.Array:
		items := make([]any, v.Len())
		for i := range items {
			var err error
			if items[i], err = plain(v.Index(i)); err != nil {
				return nil, fielderr.At(err, i)
			}
		}
		return items, nil
	case reflect.Map:
		fields := object{}
		for key, value := range v.Seq2() {
			var err error
			if fields[fmt.Sprint(key)], err = plain(value); err != nil {
				return nil, fielderr.At(err, fmt.Sprint(key))
			}
		}
		return fields, nil
	}
	return v.Interface(), nil
}

func plainStruct(v reflect.Value) (object, error) {
	fields, promoted := object{}, object{}
	for field, value := range v.Fields() {
		key := jsonKey(field)
		switch {
		case value.IsZero():
		case field.Anonymous && key == "" && pointee(field.Type).Kind() == reflect.Struct:
			inner, err := plainStruct(reflect.Indirect(value))
			if err != nil {
				return nil, err
			}
			maps.Copy(promoted, inner)
		case key == "-" || !field.IsExported():
			return nil, fmt.Errorf("the field %s of %v is set, and has no form in a file", field.Name, v.Type())
		default:
			var err error
			if fields[cmp.Or(key, field.Name)], err = plain(value); err != nil {
				return nil, fielderr.At(err, cmp.Or(key, field.Name))
			}
		}
	}
	maps.Copy(promoted, fields)
	return promoted, nil
}

// reencode encodes a value by its own method and decodes the result, so that its keys
// will be sorted too.
func reencode(value any) (tree any, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	err = plainjson.Decode(data, &tree)
	return tree, err
}
