package harness

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/belay/belay/internal/yamlfile"
)

// Catalog is all that a manifest, a definition written as YAML or JSON, may
// name. A manifest holds no code, so it can do only what its host's catalog
// approves. The zero value approves nothing.
type Catalog struct {
	Factories []Factory
	// Tools are the host's own, which a manifest takes as {type: tool, name: NAME}.
	Tools []Tool
	// Bases are the definitions that a manifest may extend, by their IDs.
	Bases []Definition
}

// Base returns the definition in Bases that has an ID.
func (c Catalog) Base(id string) (Definition, bool) {
	at := slices.IndexFunc(c.Bases, func(base Definition) bool { return base.ID == id })
	if at < 0 {
		return Definition{}, false
	}
	return c.Bases[at], true
}

// Factory lets manifests use one Go type. [AbilityFactory] and
// [CompletionFactory] make them.
type Factory struct {
	name    string
	version int
	// makes is the type of what it makes, and serves the interface it is for.
	makes, serves reflect.Type
}

// AbilityFactory approves an ability under the name that a manifest gives as its
// type. T is a struct whose json tags are the options; none may be called type
// or version. Raise the version, which starts at 1, when the same options would
// mean something else.
func AbilityFactory[T Ability](name string, version int) Factory {
	return Factory{name: name, version: version, makes: reflect.TypeFor[T](), serves: reflect.TypeFor[Ability]()}
}

// CompletionFactory is [AbilityFactory] for a completion policy. If T has a
// method Validate() error, it checks the options.
func CompletionFactory[T CompletionPolicy](name string, version int) Factory {
	return Factory{name: name, version: version, makes: reflect.TypeFor[T](), serves: reflect.TypeFor[CompletionPolicy]()}
}

// toolType is the type by which a manifest takes one of [Catalog.Tools].
const toolType = "tool"

// entry is an ability or a completion policy in a manifest: a map of its type,
// version and options, or just the name of its type.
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
	return nil, node.At("name").Errorf("this program has no tool %.80q: %s", options.Name, yamlfile.Suggest(options.Name, names))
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
	case name == "":
		return Factory{}, e.name.Errorf("the type is missing: %s", yamlfile.Suggest(name, slices.Compact(names)))
	case len(versions) == 0:
		return Factory{}, e.name.Errorf("unknown type %.80q: %s", name, yamlfile.Suggest(name, slices.Compact(names)))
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
