package harness_test

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // a flag on the command line still wins
		panic(err)
	}
	os.Exit(m.Run())
}

func TestASummaryListsGrantedToolsAndAllRequirements(t *testing.T) {
	summary, err := harness.Definition{
		ID:        "h",
		Abilities: []harness.Ability{lookupTool(), kit{ID: "a", Tools: []string{"x", "y"}, Needs: []string{"net", "disk"}}, kit{ID: "b", Needs: []string{"net"}}},
		Grants:    harness.Grants{Tools: []string{"look*", "y"}},
	}.Describe()
	require.NoError(t, err)
	assert.Equal(t, []string{"lookup", "y"}, summary.Tools)
	assert.Equal(t, []string{"disk", "net"}, summary.Requirements)
	assert.Equal(t, harness.Description{ID: "a", Tools: []string{"x", "y"}, Requirements: []string{"net", "disk"}}, summary.Abilities[1])
}

func TestAnInvalidDefinitionNamesItsField(t *testing.T) {
	main := func(m harness.Model) map[string]harness.Model { return map[string]harness.Model{"main": m} }
	for want, d := range map[string]harness.Definition{
		"abilities[0]: it is nil":             {Abilities: []harness.Ability{(*kit)(nil)}},
		"describes itself with no ID":         {Abilities: []harness.Ability{kit{}}},
		`abilities[0]: "a" requires "net"`:    {Abilities: []harness.Ability{kit{ID: "a", Needs: []string{"net"}}}, Grants: harness.Grants{Requirements: []string{}}},
		"policy[0]: it is nil":                {Policies: []approvals.Policy{nil}},
		"policy[0].action":                    {Policies: []approvals.Policy{approvals.Rules{{}}}},
		"completion[0]: it is nil":            {Completion: []harness.CompletionPolicy{nil}},
		"completion[0].schema":                {Completion: []harness.CompletionPolicy{harness.OutputSchema{Schema: []byte(`{"$ref": "other.json"}`)}}},
		`verifying needs the tool "shell"`:    {Completion: []harness.CompletionPolicy{harness.Verify{Command: "make"}}, Grants: harness.Grants{Tools: []string{}}},
		"limits.max_child_depth":              {Limits: harness.Limits{ChildDepth: new(-1)}},
		"context.max_bytes":                   {Context: harness.ContextPolicy{MaxBytes: -1}},
		"driver.name":                         {Driver: harness.Driver{Options: []byte("{}")}},
		"models.main.max_output_tokens":       {Models: main(harness.Model{ContextWindow: 10, MaxOutputTokens: 10})},
		"models.main.efforts[1]":              {Models: main(harness.Model{Efforts: []string{"low", "huge"}})},
		"models.main.fallback[0]: a fallback": {Models: main(harness.Model{Fallback: []harness.Model{{}}})},
		"models.main.price.cache_read":        {Models: main(harness.Model{Price: &budgets.Price{CacheRead: new(-budgets.Cent)}})},
	} {
		d.ID = "h"
		_, err := d.Describe()
		assert.ErrorContains(t, err, want)
	}
}

func TestExtendingInheritsReplacesAndDisables(t *testing.T) {
	base, denial := parent(), approvals.Rules{{Action: approvals.Deny}}
	got, err := base.Extend(harness.Definition{
		ID: "child", Instructions: "Be kind.",
		Abilities: []harness.Ability{kit{ID: "new"}, kit{ID: "a", Size: 2}},
		Models:    map[string]harness.Model{"main": {Name: "q/m"}},
		Budgets:   budgets.Limits{Tokens: new(5)},
		Grants:    harness.Grants{ModelRoles: []string{"*"}, Tools: []string{"x"}},
		Policies:  []approvals.Policy{denial},
	}, "b")
	require.NoError(t, err)

	want := parent()
	want.ID, want.Instructions = "child", "Be brief.\n\nBe kind."
	want.Abilities = []harness.Ability{kit{ID: "a", Size: 2}, kit{ID: "c"}, kit{ID: "new"}}
	want.Models["main"] = harness.Model{Name: "q/m"}
	want.Budgets.Tokens = new(5)
	want.Grants.Tools = []string{"x"}
	want.Policies = append(want.Policies, denial)
	assert.Equal(t, want, got)
	assert.Equal(t, parent(), base)

	_, err = base.Extend(harness.Definition{}, "absent")
	assert.ErrorContains(t, err, `no inherited ability has the ID "absent"`)
}

func TestAModelMayBeJustItsName(t *testing.T) {
	var got harness.Model
	require.NoError(t, json.Unmarshal([]byte(`{"model": "a/b", "fallback": ["c/d", {"model": "e/f"}]}`), &got))
	assert.Equal(t, harness.Model{Name: "a/b", Fallback: []harness.Model{{Name: "c/d"}, {Name: "e/f"}}}, got)
}

func TestNoListGrantsAllAndAnEmptyOneNothing(t *testing.T) {
	var grants harness.Grants
	data, err := json.Marshal(harness.Grants{Tools: []string{}, Requirements: []string{"mcp:*"}})
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &grants))
	assert.False(t, grants.AllowsTool("shell"))
	assert.True(t, grants.AllowsRole("critic"))
	assert.True(t, grants.AllowsRequirement("mcp:orders"))
	assert.False(t, grants.AllowsRequirement("process"))
}

func TestAnIntersectionAllowsExactlyWhatBothDo(t *testing.T) {
	grants := rapid.Custom(func(t *rapid.T) harness.Grants {
		if rapid.IntRange(0, 5).Draw(t, "kind") == 5 {
			return harness.Grants{}
		}
		return harness.Grants{Tools: rapid.SliceOfN(rapid.StringMatching(`[ab]{0,2}\*{0,2}`), 0, 3).Draw(t, "tools")}
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := grants.Draw(t, "a"), grants.Draw(t, "b")
		for _, name := range []string{"a", "b", "aa", "ab", "ba", "bb", "aab", "c"} {
			require.Equal(t, a.AllowsTool(name) && b.AllowsTool(name), a.Intersect(b).AllowsTool(name), name)
		}
	})
}
