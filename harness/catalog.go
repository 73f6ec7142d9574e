package harness

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/suggest"
)

// Catalog lists what a manifest may use. A manifest is a [Definition] written as YAML
// or JSON. It holds no code, so it can do only what the catalog of the program that
// loads it allows. The zero value allows nothing.
type Catalog struct {
	Factories []Factory
	// Tools are the program's own tools. A manifest adds one with {type: tool, name:
	// NAME}.
	Tools []Tool
	// Bases are the definitions that a manifest may extend, by their IDs.
	Bases []Definition
}

// Base returns the definition in Bases that has the given ID.
func (c Catalog) Base(id string) (Definition, bool) {
	at := slices.IndexFunc(c.Bases, func(base Definition) bool { return base.ID == id })
	if at < 0 {
		return Definition{}, false
	}
	return c.Bases[at], true
}

// Factory lets manifests use one Go type. Make one with [AbilityFactory],
// [CompletionFactory], [ControlFactory] or [ContextFactory].
type Factory struct {
	name    string
	version int
	// makes is the Go type that the factory builds. serves is the interface that the
	// type is used as, such as Ability.
	makes, serves reflect.Type
}

// AbilityFactory lets a manifest add the ability T by writing name as the ability's
// type. T is a struct whose json tags name its options. No option may be called type
// or version. Start at version 1, and raise the version when the same options would
// come to mean something else.
func AbilityFactory[T Ability](name string, version int) Factory {
	return Factory{name: name, version: version, makes: reflect.TypeFor[T](), serves: reflect.TypeFor[Ability]()}
}

// CompletionFactory is like [AbilityFactory], for a completion policy. If T has a
// method Validate() error, Belay calls it to check the options.
func CompletionFactory[T CompletionPolicy](name string, version int) Factory {
	return Factory{name: name, version: version, makes: reflect.TypeFor[T](), serves: reflect.TypeFor[CompletionPolicy]()}
}

// ControlFactory is like [CompletionFactory], for a manifest's controller.
func ControlFactory[T Control](name string, version int) Factory {
	return Factory{name: name, version: version, makes: reflect.TypeFor[T](), serves: reflect.TypeFor[Control]()}
}

// ContextFactory is like [CompletionFactory], for the builder of a manifest's context.
func ContextFactory[T ContextBuilder](name string, version int) Factory {
	return Factory{name: name, version: version, makes: reflect.TypeFor[T](), serves: reflect.TypeFor[ContextBuilder]()}
}

// toolType is the type that a manifest writes to add one of [Catalog.Tools].
const toolType = "tool"

// entry is something that a factory makes, in a manifest. It is written either as a
// map of its type, version and options, or as just the name of its type.
type entry struct {
	name, version, options yamlfile.Node
}

func entryAt(node yamlfile.Node) entry {
	if !node.IsMap() {
		return entry{name: node}
	}
	return entry{name: node.At("type"), version: node.At("version"), options: node.Without("type", "version")}
}

func (c Catalog) ability(node yamlfile.Node) (Ability, error) {
	var name string
	if e := entryAt(node); node.IsMap() && e.name.Decode(&name) == nil && name == toolType {
		return c.tool(node.Without("type"))
	}
	return build[Ability](c, node)
}

func (c Catalog) tool(node yamlfile.Node) (Ability, error) {
	var options struct {
		Name string `json:"name"`
	}
	if err := node.Decode(&options); err != nil {
		return nil, err
	}
	var names []string
	for _, tool := range c.Tools {
		if tool.Name == options.Name {
			return tool, nil
		}
		names = append(names, tool.Name)
	}
	return nil, node.At("name").Errorf("this program has no tool %.80q: %s", options.Name, suggest.For(options.Name, names))
}

func build[T any](c Catalog, node yamlfile.Node) (made T, err error) {
	e := entryAt(node)
	factory, err := c.factory(reflect.TypeFor[T](), e)
	if err != nil {
		return made, err
	}
	options := reflect.New(pointee(factory.makes))
	if err := e.options.Decode(options.Interface()); err != nil {
		return made, err
	}
	if factory.makes.Kind() != reflect.Pointer {
		options = options.Elem()
	}
	return options.Interface().(T), nil
}

// buildIfSet is like build, but returns the zero value if the manifest has no such entry.
func buildIfSet[T any](c Catalog, node yamlfile.Node) (made T, err error) {
	if !node.Exists() {
		return made, nil
	}
	return build[T](c, node)
}

func (c Catalog) factory(serves reflect.Type, e entry) (Factory, error) {
	var (
		name    string
		version *int
	)
	if err := cmp.Or(e.name.Decode(&name), e.version.Decode(&version)); err != nil {
		return Factory{}, err
	}
	var (
		names    []string
		versions []int
		found    []Factory
	)
	for _, factory := range c.Factories {
		if factory.serves != serves {
			continue
		}
		names = append(names, factory.name)
		if factory.name == name {
			versions = append(versions, factory.version)
			if version == nil || *version == factory.version {
				found = append(found, factory)
			}
		}
	}
	slices.Sort(names)
	switch {
	case len(names) == 0:
		return Factory{}, e.name.Errorf("unknown type %.80q: this program has registered none that could go here", name)
	case name == "":
		return Factory{}, e.name.Errorf("the type is missing: %s", suggest.For(name, slices.Compact(names)))
	case len(versions) == 0:
		return Factory{}, e.name.Errorf("unknown type %.80q: %s", name, suggest.For(name, slices.Compact(names)))
	case len(found) == 0:
		return Factory{}, e.version.Errorf("%q has no version %d: this program has %v", name, *version, versions)
	case len(found) > 1:
		return Factory{}, e.name.Errorf("%q is ambiguous: this program has the versions %v, and the entry must match just one", name, versions)
	}
	return found[0], nil
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
