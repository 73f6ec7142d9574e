package harness_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// kit is an ability that says of itself whatever its options say.
type kit struct {
	ID    string   `json:"id"`
	Tools []string `json:"tools,omitempty"`
	Needs []string `json:"needs,omitempty"`
	Size  int      `json:"size,omitempty"`
	Hook  func()   `json:"-"`
}

func (k kit) Describe() (harness.Description, error) {
	if k.Size < 0 {
		return harness.Description{}, errors.New("size: it is negative")
	}
	return harness.Description{ID: k.ID, Tools: k.Tools, Requirements: k.Needs}, nil
}

func (kit) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	return harness.Binding{}, errors.New("defining a harness must not bind it")
}

type newerKit struct{ kit }

func parent() harness.Definition {
	return harness.Definition{
		ID: "parent", Instructions: "Be brief.\n",
		Abilities:  []harness.Ability{kit{ID: "a", Tools: []string{"read"}}, kit{ID: "b"}, kit{ID: "c"}},
		Models:     map[string]harness.Model{"main": {Name: "p/m"}, "critic": {Name: "p/c"}},
		Budgets:    budgets.Limits{ModelCalls: new(10), Tokens: new(1000)},
		Limits:     harness.Limits{ToolRounds: 5},
		Grants:     harness.Grants{ModelRoles: []string{"main", "critic"}},
		Policies:   []approvals.Policy{approvals.Rules{{Tool: "read", Action: approvals.Ask}}},
		Driver:     harness.Driver{Name: "team"},
		Context:    harness.ContextPolicy{MaxBytes: 9000},
		Completion: []harness.CompletionPolicy{harness.Critic{}}, RevisionEffects: true,
	}
}

func catalog() harness.Catalog {
	return harness.Catalog{
		Factories: []harness.Factory{
			harness.AbilityFactory[kit]("kit", 1),
			harness.AbilityFactory[kit]("twin", 1), harness.AbilityFactory[*newerKit]("twin", 2),
			harness.CompletionFactory[harness.Verify]("verify", 1),
			harness.CompletionFactory[harness.Critic]("critic", 1),
			harness.CompletionFactory[harness.OutputSchema]("output_schema", 1),
		},
		Tools: []harness.Tool{lookupTool()},
		Bases: []harness.Definition{parent()},
	}
}

const supportManifest = `id: support
instructions: |
  Answer from <the> records.
models:
  main: {model: anthropic/big, fallback: [ollama/qwen3:8b], price: {input: 3.00, output: 0.15}}
  critic: script/replies/critic.yaml
abilities:
  - {type: kit, id: orders, tools: []}
  - {type: twin, version: 2, id: newer}
  - {type: tool, name: lookup}
grants: {tools: [lookup, refund], requirements: []}
policy:
  - {tool: refund, when: "args.amount > 50", action: ask}
budgets: {max_model_calls: 12, max_cost: 0.50, max_revisions: 0}
limits: {max_child_depth: 0}
driver: {name: team, options: {z: 12345678901234567890, a: 1}}
completion: [critic, {type: output_schema, schema: {type: object}}]
`

func load(t *testing.T, text string) (definition harness.Definition, hash string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "harness.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	definition, err := catalog().Load(path)
	require.NoError(t, err)
	assert.Equal(t, filepath.Dir(path), definition.Root)
	hash, err = catalog().Hash(definition)
	require.NoError(t, err)
	return definition, hash
}

func TestAManifestSurvivesExport(t *testing.T) {
	original, hash := load(t, supportManifest)
	data, err := catalog().Export(original)
	require.NoError(t, err)
	pinned, pinnedHash := load(t, string(data))
	assert.Equal(t, hash, pinnedHash)

	for _, d := range []harness.Definition{original, pinned} {
		assert.Equal(t, "Answer from <the> records.\n", d.Instructions)
		assert.Equal(t, map[string]harness.Model{
			"main": {
				Name: "anthropic/big", Fallback: []harness.Model{{Name: "ollama/qwen3:8b"}},
				Price: &budgets.Price{Input: 3 * budgets.Dollar, Output: 15 * budgets.Cent},
			},
			"critic": {Name: "script/replies/critic.yaml"},
		}, d.Models)
		assert.Equal(t, []harness.Ability{kit{ID: "orders", Tools: []string{}}, &newerKit{kit{ID: "newer"}}}, d.Abilities[:2])
		assert.Equal(t, "lookup", d.Abilities[2].(harness.Tool).Name)
		assert.Equal(t, harness.Grants{Tools: []string{"lookup", "refund"}, Requirements: []string{}}, d.Grants)
		assert.Equal(t, []approvals.Policy{approvals.Rules{{Tool: "refund", When: "args.amount > 50", Action: approvals.Ask}}}, d.Policies)
		assert.Equal(t, budgets.Limits{ModelCalls: new(12), Cost: new(50 * budgets.Cent), Revisions: new(0)}, d.Budgets)
		assert.Equal(t, new(0), d.Limits.ChildDepth)
		assert.Contains(t, string(d.Driver.Options), "12345678901234567890")
		assert.Equal(t, []harness.CompletionPolicy{harness.Critic{}, harness.OutputSchema{Schema: []byte(`{"type":"object"}`)}}, d.Completion)
	}
}

func TestTheHashFollowsMeaningAndNotSpelling(t *testing.T) {
	_, hash := load(t, supportManifest)
	respelled := strings.NewReplacer("\n", "\r\n", "0.50", `"$.5"`, "z: 12345678901234567890, a: 1", "a: 1, z: 12345678901234567890")
	_, same := load(t, "\uFEFF# Support\r\n\r\n"+respelled.Replace(supportManifest))
	assert.Equal(t, hash, same)
	_, other := load(t, strings.Replace(supportManifest, "> 50", "> 51", 1))
	assert.NotEqual(t, hash, other)
}

func TestAnExportNeedsNoBase(t *testing.T) {
	child, _ := load(t, "id: child\nextends: parent\npolicy: [{action: deny}]")
	data, err := catalog().Export(child)
	require.NoError(t, err)
	alone, err := harness.Catalog{Factories: catalog().Factories}.Parse("pinned", data)
	require.NoError(t, err)

	want := parent()
	want.ID = "child"
	want.Policies = []approvals.Policy{approvals.Rules{{Tool: "read", Action: approvals.Ask}, {Action: approvals.Deny}}}
	assert.Equal(t, want, alone)
}

func TestFalseDropsWhatIsInherited(t *testing.T) {
	c := catalog()
	got, err := c.Parse("f", []byte(`
id: child
extends: parent
disable: [a, c]
instructions: false
models: {critic: false}
budgets: {max_tokens: false}
limits: {max_tool_rounds: false, max_child_depth: false}
policy: false
driver: false
context: false
completion: false
revision_effects: false
`))
	require.NoError(t, err)
	assert.Equal(t, harness.Definition{
		ID: "child", Abilities: []harness.Ability{kit{ID: "b"}}, Models: map[string]harness.Model{"main": {Name: "p/m"}},
		Budgets: budgets.Limits{ModelCalls: new(10)}, Limits: harness.Limits{ChildDepth: new(0)}, Grants: parent().Grants,
	}, got)
	assert.Equal(t, parent(), c.Bases[0], "the base is shared by every file")

	own, _ := load(t, "id: child\nextends: parent\ninherit_instructions: false\ninstructions: Mine.")
	assert.Equal(t, "Mine.", own.Instructions)
}

func TestAManifestsMistakesNameFileLineAndField(t *testing.T) {
	const abilities = "abilities:\n  - {type: kit, id: x}\n"
	for text, want := range map[string]string{
		"budget: {}":                               `f:3: budget: unknown key: did you mean "budgets"?`,
		"grants:\n  tools:":                        `f:4: grants.tools: it has no value`,
		"budgets: {max_cost: null}":                `f:3: budgets.max_cost: it has no value`,
		"policy: [{command: '', action: allow}]":   `f:3: policy[0].command: it has no value`,
		"version: 2":                               `f:3: version: this program reads only version 1`,
		"budgets:\n  max_token: false":             `f:4: budgets.max_token: unknown key: did you mean "max_tokens"?`,
		"budgets:\n  max_tokens: lots":             `f:4: budgets.max_tokens: expected a whole number`,
		"budgets:\n  max_tokens: -5":               `f:4: budgets.max_tokens: max_tokens is negative`,
		"models:\n  main: qwen3":                   `f:4: models.main.model: "qwen3" is not PROVIDER/NAME`,
		"models:\n  main: [a/b]":                   `f:4: models.main: expected PROVIDER/NAME`,
		"models:\n  main:\n    efort: low":         `f:5: models.main.efort: unknown key: did you mean "effort"?`,
		"models:\n  main:\n    effort: top":        `f:5: models.main.effort: "top" is not an effort`,
		"models:\n  main:\n    price: {input: -1}": `f:5: models.main.price.input: it cannot be negative`,
		"disable: [zzz]":                           `f:3: disable[0]: no inherited ability has the ID "zzz": use one of a, b, c`,
		"policy:\n  - action: ask\n    when: 1 >":  `f:5: policy[0].when: expression "1 >"`,
		"completion:\n  - verify":                  `f:4: completion[0].command: there is no command`,
		"completion:\n  - kit":                     `f:4: completion[0]: unknown type "kit"`,
		"completion: [{type: critic, role: x}]":    `f:3: completion[0]: the critic needs the role "x"`,
		abilities + "  - type: kitt":               `f:5: abilities[1].type: unknown type "kitt": did you mean "kit"?`,
		abilities + "  - id: y":                    `f:5: abilities[1].type: the type is missing`,
		abilities + "  - type: twin":               `f:5: abilities[1].type: "twin" is ambiguous`,
		abilities + "  - {type: kit, version: 3}":  `f:5: abilities[1].version: "kit" has no version 3`,
		abilities + "  - type: kit\n    tols: []":  `f:6: abilities[1].tols: unknown key: did you mean "tools"?`,
		abilities + "  - type: kit\n    size: -1":  `f:6: abilities[1].size: it is negative`,
		abilities + "  - {type: kit, id: x}":       `f:5: abilities[1]: two abilities have the ID "x"`,
		abilities + "  - {type: tool, name: rm}":   `f:5: abilities[1].name: this program has no tool "rm"`,

		abilities + "  - {type: kit, id: y, tools: [read]}": `f:5: abilities[1]: both "a" and "y" supply the tool "read"`,
	} {
		_, err := catalog().Parse("f", []byte("id: child\nextends: parent\n"+text))
		assert.ErrorContains(t, err, want)
	}
	for text, want := range map[string]string{
		"":                      "f:1: id: a harness needs an ID",
		"id: a b":               `f:1: id: "a b" is not a name`,
		"id: a\nextends: parnt": `f:2: extends: unknown harness "parnt": did you mean "parent"?`,
	} {
		_, err := catalog().Parse("f", []byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestExportNamesWhatIsUnportable(t *testing.T) {
	stranger := lookupTool()
	stranger.Name = "stranger"
	var (
		policy approvals.PolicyFunc   = func(context.Context, approvals.Call) (d approvals.Decision, err error) { return }
		judge  harness.CompletionFunc = func(context.Context, harness.Candidate) (v harness.Verdict, err error) { return }
	)
	for want, d := range map[string]harness.Definition{
		`abilities[0]: the tool "stranger" is code`:        {Abilities: []harness.Ability{stranger}},
		"abilities[0]: the field Hook of harness_test.kit": {Abilities: []harness.Ability{kit{ID: "a", Hook: func() {}}}},
		"policy[0]: approvals.PolicyFunc is code":          {Policies: []approvals.Policy{policy}},
		"no factory for harness.CompletionFunc":            {Completion: []harness.CompletionPolicy{judge}},
		"context: the field Estimate":                      {Context: harness.ContextPolicy{Estimate: model.EstimateTokens}},
		"its controller is code":                           {Controller: func(context.Context, harness.Step) (c harness.Choice, err error) { return }},
		"over the limit of 1 MB":                           {Instructions: strings.Repeat("x", 1<<20)},
	} {
		d.ID = "h"
		_, err := catalog().Export(d)
		assert.ErrorContains(t, err, want)
	}
}
