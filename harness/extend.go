package harness

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/fields"
	"github.com/belay/belay/internal/text/suggest"
)

// Extend returns d with changes applied, and without the abilities whose IDs are in
// disable. It modifies neither definition.
//
// The instructions and policies of changes are added after those of d, and its grants
// narrow the grants of d. An ability replaces the inherited ability with the same ID,
// or else is added at the end. A model replaces the whole inherited model of its
// role. Any other field that is set replaces the inherited value, one budget or limit
// at a time. To remove an inherited value, as a manifest does with false, clear that
// field in the result.
func (d Definition) Extend(changes Definition, disable ...string) (Definition, error) {
	extended, err := d.extend(changes, disable)
	if err != nil {
		return Definition{}, fmt.Errorf("extending harness %q: %w", d.ID, err)
	}
	return extended, nil
}

func (d Definition) extend(changes Definition, disable []string) (Definition, error) {
	abilities, err := mergeAbilities(d.Abilities, changes.Abilities, disable)
	if err != nil {
		return Definition{}, err
	}
	d.Abilities = abilities
	d.ID = cmp.Or(changes.ID, d.ID)
	d.Description = cmp.Or(changes.Description, d.Description)
	d.Root = cmp.Or(changes.Root, d.Root)
	if d.Instructions != "" && changes.Instructions != "" {
		d.Instructions = strings.TrimRight(d.Instructions, "\n") + "\n\n"
	}
	d.Instructions += changes.Instructions

	d.Models = maps.Clone(d.Models)
	if d.Models == nil {
		d.Models = maps.Clone(changes.Models)
	}
	maps.Copy(d.Models, changes.Models)
	d.Budgets = changes.Budgets.Or(d.Budgets)
	d.Limits.ToolRounds = cmp.Or(changes.Limits.ToolRounds, d.Limits.ToolRounds)
	d.Limits.ChildDepth = cmp.Or(changes.Limits.ChildDepth, d.Limits.ChildDepth)
	d.Limits.ToolSeconds = cmp.Or(changes.Limits.ToolSeconds, d.Limits.ToolSeconds)
	d.Grants = d.Grants.Intersect(changes.Grants)
	d.Policies = slices.Concat(d.Policies, changes.Policies)
	d.Context = fields.Or(changes.Context, d.Context)

	if changes.Driver.Name != "" {
		d.Driver = changes.Driver
	} else if changes.Driver.Options != nil || changes.Driver.Version != 0 {
		d.Driver = fields.Or(changes.Driver, d.Driver)
	}
	if changes.Controller != nil || changes.Control != nil {
		d.Controller, d.Control = changes.Controller, changes.Control
	}
	if changes.Completion != nil {
		d.Completion = changes.Completion
	}
	d.Completion = slices.Clone(d.Completion)
	d.RevisionEffects = d.RevisionEffects || changes.RevisionEffects
	d.Setup = cmp.Or(changes.Setup, d.Setup)
	return d, nil
}

func mergeAbilities(inherited, added []Ability, disable []string) ([]Ability, error) {
	places := map[string]int{}
	for i, ability := range inherited {
		description, err := describeAbility(ability)
		if err != nil {
			return nil, fmt.Errorf("inherited ability %d: %w", i, err)
		}
		places[description.ID] = i
	}
	merged := slices.Clone(inherited)
	for i, id := range disable {
		place, ok := places[id]
		if !ok {
			advice := suggest.For(id, slices.Sorted(maps.Keys(places)))
			return nil, fielderr.At(fmt.Errorf("no inherited ability has the ID %q: %s", id, advice), "disable", i)
		}
		merged[place] = nil
	}
	for i, ability := range added {
		description, err := describeAbility(ability)
		if err != nil {
			return nil, fielderr.At(err, "abilities", i)
		}
		if place, ok := places[description.ID]; ok {
			merged[place] = ability
			delete(places, description.ID) // Describe reports a second ability with this ID as a duplicate.
		} else {
			merged = append(merged, ability)
		}
	}
	return slices.DeleteFunc(merged, func(ability Ability) bool { return ability == nil }), nil
}
