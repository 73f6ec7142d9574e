package harness

import (
	"cmp"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/suggest"
)

const manifestVersion = 1

// manifest is a harness file. A field of the type Node is decoded in a later step,
// because it may hold false, or hold entries whose options depend on their type.
type manifest struct {
	Version     *int     `json:"version"`
	ID          string   `json:"id"`
	Description string   `json:"description"`
	Extends     string   `json:"extends"`
	Disable     []string `json:"disable"`

	Instructions        yamlfile.Node `json:"instructions"`
	InheritInstructions *bool         `json:"inherit_instructions"`
	Abilities           yamlfile.Node `json:"abilities"`
	Models              yamlfile.Node `json:"models"`
	Budgets             yamlfile.Node `json:"budgets"`
	Limits              yamlfile.Node `json:"limits"`
	Grants              Grants        `json:"grants"`
	Policy              yamlfile.Node `json:"policy"`
	Driver              yamlfile.Node `json:"driver"`
	Controller          yamlfile.Node `json:"controller"`
	Context             yamlfile.Node `json:"context"`
	Completion          yamlfile.Node `json:"completion"`
	RevisionEffects     *bool         `json:"revision_effects"`
	Setup               string        `json:"setup"`
}

// Load reads a manifest, and checks it as [Definition.Describe] does. The
// definition's Root is the file's folder, as an absolute path. An error names
// the file, the line and the field.
func (c Catalog) Load(path string) (Definition, error) {
	root, err := yamlfile.ParseFile(path)
	if err != nil {
		return Definition{}, err
	}
	definition, err := c.define(root)
	if err != nil {
		return Definition{}, err
	}
	definition.Root, err = filepath.Abs(filepath.Dir(path))
	return definition, err
}

// Describe returns the summary of a manifest. Unlike the definition that [Catalog.Load] returns, the
// file still shows what it inherits, so the summary also says which abilities it replaces.
func (c Catalog) Describe(path string) (Summary, error) {
	root, err := yamlfile.ParseFile(path)
	if err != nil {
		return Summary{}, err
	}
	definition, err := c.define(root)
	if err != nil {
		return Summary{}, err
	}
	// Every step below has succeeded once already.
	summary, _ := definition.describe()
	var m manifest
	_ = root.Decode(&m)
	base, _ := c.Base(m.Extends)
	changes, _ := c.changes(m, &base)
	inherited := abilityIDs(base.Abilities)
	for _, id := range abilityIDs(changes.Abilities) {
		if slices.Contains(inherited, id) {
			summary.Replaced = append(summary.Replaced, id)
		}
	}
	return summary, nil
}

func abilityIDs(abilities []Ability) []string {
	ids := make([]string, len(abilities))
	for i, ability := range abilities {
		description, _ := ability.Describe()
		ids[i] = description.ID
	}
	return ids
}

// Parse is like [Catalog.Load], for a manifest in memory. Errors refer to the
// manifest by name. The caller must set the definition's Root.
func (c Catalog) Parse(name string, data []byte) (Definition, error) {
	root, err := yamlfile.Parse(name, data)
	if err != nil {
		return Definition{}, err
	}
	return c.define(root)
}

func (c Catalog) define(root yamlfile.Node) (Definition, error) {
	var m manifest
	if err := root.Decode(&m); err != nil {
		return Definition{}, err
	}
	if m.Version != nil && *m.Version != manifestVersion {
		return Definition{}, root.At("version").Errorf("this program reads only version %d of the format", manifestVersion)
	}
	if m.ID == "" {
		return Definition{}, root.At("id").Errorf("a harness needs an ID")
	}
	if err := yamlfile.RefuseBlanks(append(m.Policy.Items(), m.Budgets, m.Limits, root.At("grants"))...); err != nil {
		return Definition{}, err
	}
	base, ok := c.Base(m.Extends)
	if !ok && m.Extends != "" {
		var ids []string
		for _, base := range c.Bases {
			ids = append(ids, base.ID)
		}
		return Definition{}, root.At("extends").Errorf("unknown harness %.80q: %s", m.Extends, suggest.For(m.Extends, ids))
	}
	changes, err := c.changes(m, &base)
	if err != nil {
		return Definition{}, err
	}
	definition, err := base.extend(changes, m.Disable)
	if err != nil {
		return Definition{}, place(root, err)
	}
	if _, err := definition.describe(); err != nil {
		return Definition{}, place(root, renumber(err, definition.Abilities, changes.Abilities))
	}
	return definition, nil
}

// changes returns the values that a manifest sets. It also clears each field of base
// that the manifest sets to false.
func (c Catalog) changes(m manifest, base *Definition) (Definition, error) {
	changes := Definition{ID: m.ID, Description: m.Description, Grants: m.Grants, Setup: m.Setup}
	if m.InheritInstructions != nil && !*m.InheritInstructions {
		base.Instructions = ""
	}
	if m.RevisionEffects != nil {
		base.RevisionEffects = *m.RevisionEffects
	}
	base.Models = maps.Clone(base.Models)
	maps.DeleteFunc(base.Models, func(role string, _ Model) bool { return m.Models.At(role).IsFalse() })

	var (
		abilities, completion []yamlfile.Node
		rules                 approvals.Rules
	)
	err := cmp.Or(
		unlessFalse(m.Instructions, &base.Instructions).Decode(&changes.Instructions),
		unlessFalse(m.Abilities, &base.Abilities).Decode(&abilities),
		unlessFalse(m.Models.Without(falseKeys(m.Models)...), &base.Models).Decode(&changes.Models),
		withoutFalse(m.Budgets, &base.Budgets).Decode(&changes.Budgets),
		withoutFalse(m.Limits, &base.Limits).Decode(&changes.Limits),
		withoutFalse(m.Context, &base.Context).Without("builder").Decode(&changes.Context),
		unlessFalse(m.Policy, &base.Policies).Decode(&rules),
		decodeDriver(unlessFalse(m.Driver, &base.Driver), &changes.Driver),
		unlessFalse(m.Completion, &base.Completion).Decode(&completion),
	)
	if err != nil {
		return Definition{}, err
	}
	if m.Limits.At("max_child_depth").IsFalse() {
		changes.Limits.ChildDepth = new(0) // Nil would select the default depth.
	}
	if err := rules.Validate(); err != nil {
		return Definition{}, place(m.Policy, err)
	}
	if len(rules) > 0 {
		changes.Policies = []approvals.Policy{rules}
	}
	if changes.Abilities, err = buildEach(abilities, c.ability); err != nil {
		return Definition{}, err
	}
	if m.Controller.IsFalse() {
		base.Controller = nil
	}
	if changes.Control, err = buildIfSet[Control](c, unlessFalse(m.Controller, &base.Control)); err != nil {
		return Definition{}, err
	}
	if changes.Context.Builder, err = buildIfSet[ContextBuilder](c, unlessFalse(m.Context.At("builder"), &base.Context.Builder)); err != nil {
		return Definition{}, err
	}
	changes.Completion, err = buildEach(completion, func(node yamlfile.Node) (CompletionPolicy, error) {
		return build[CompletionPolicy](c, node)
	})
	return changes, err
}

func buildEach[T any](nodes []yamlfile.Node, build func(yamlfile.Node) (T, error)) (built []T, err error) {
	if nodes != nil {
		built = make([]T, len(nodes))
	}
	for i, node := range nodes {
		if built[i], err = build(node); err != nil {
			return nil, err
		}
	}
	return built, nil
}

func decodeDriver(node yamlfile.Node, driver *Driver) error {
	if node.IsMap() {
		return node.Decode(driver)
	}
	return node.Decode(&driver.Name)
}

// unlessFalse returns node, unless node is false. In that case it clears the
// inherited value and returns an empty node.
func unlessFalse[T any](node yamlfile.Node, inherited *T) yamlfile.Node {
	if !node.IsFalse() {
		return node
	}
	*inherited = *new(T)
	return yamlfile.Node{}
}

// withoutFalse applies unlessFalse to a struct, and then to each of its fields.
func withoutFalse[T any](node yamlfile.Node, inherited *T) yamlfile.Node {
	node = unlessFalse(node, inherited)
	for field, value := range reflect.ValueOf(inherited).Elem().Fields() {
		if key := jsonKey(field); key != "-" && node.At(key).IsFalse() {
			value.SetZero()
			node = node.Without(key)
		}
	}
	return node
}

func jsonKey(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key
}

func falseKeys(node yamlfile.Node) []string {
	return slices.DeleteFunc(node.Keys(), func(key string) bool { return !node.At(key).IsFalse() })
}

// place adds to an error the file and line of the field that it concerns. If the
// message starts with the name of an ability's option, place points to that option.
func place(node yamlfile.Node, err error) error {
	path, cause := fielderr.Split(err)
	node = node.At(path...)
	first, rest, _ := strings.Cut(cause.Error(), " ")
	switch key, labelled := strings.CutSuffix(first, ":"); {
	case !node.At(key).Exists():
		return node.Errorf("%w", cause)
	case labelled:
		return node.At(key).Errorf("%s", rest)
	default:
		return node.At(key).Errorf("%w", cause)
	}
}

// renumber corrects the index in an error about an ability. The error counts
// inherited abilities too, but the author needs the position in the file.
func renumber(err error, all, written []Ability) error {
	path, cause := fielderr.Split(err)
	if len(path) < 2 || path[0] != "abilities" {
		return err
	}
	culprit, _ := all[path[1].(int)].Describe()
	for i, ability := range slices.Backward(written) {
		if description, _ := ability.Describe(); description.ID == culprit.ID {
			return fielderr.At(cause, "abilities", i)
		}
	}
	return fielderr.At(cause, "abilities")
}
