package planner

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
)

func TestAFaultyPlanIsRefusedWhole(t *testing.T) {
	t.Parallel()
	planner := graph.Planner{MaxRevisions: 1, Catalog: []graph.Entry{
		{Tool: "t", Output: json.RawMessage(`{"properties": {"ids": {"type": "array", "items": {"type": "integer"}}}}`)},
	}}
	apply := func(plan Plan, step string) (Plan, error) {
		revision, err := graph.ParseRevision("plan", fmt.Appendf(nil, `{"base": %d, "steps": [{"id": "a", "use": "t@1", "args": {"n": 1}}, {"id": "b", %s}]}`, plan.Version, step))
		if err == nil {
			plan, _, err = plan.Apply(planner, revision, func(string) (harness.Tool, bool) {
				return harness.Tool{Schema: json.RawMessage(`{"type": "object", "required": ["n"], "additionalProperties": false, "properties": {"n": {"type": "number"}}}`)}, true
			})
		}
		return plan, err
	}
	for step, want := range map[string]string{
		`"use": "t@2"`:                 `"t@2" is not in the catalog`,
		`"use": "t@1", "when": "true"`: `unknown key`,
		`"use": "t@1", "grants": {}`:   `unknown key`,
		`"use": "t@1"`:                 `missing properties`,
		`"use": "t@1", "args": {"n": 1, "m": {"$from": "a.text"}}`: `["m"]`,
		`"use": "t@1", "args": {"n": ""}`:                          `want "number"`,
		`"use": "t@1", "args": {"n": {"$from": "c.text"}}`:         `unknown step "c"`,
		`"use": "t@1", "args": {"n": {"$from": "a.output.id"}}`:    `did you mean "ids"?`,
		`"use": "t@1", "args": {"n": {"$from": "a.output.ids"}}`:   `is of type array, and this takes number`,
		`"use": "t@1", "args": {"n": {"$from": "b.output.ids.0"}}`: `steps[1].inputs_from[0]: a node cannot wait for itself`,
	} {
		_, err := apply(Plan{}, step)
		assert.ErrorContains(t, err, want, step)
		assert.ErrorContains(t, err, graph.ReasonPlanInvalid, step)
	}
	const valid = `"use": "t@1", "args": {"n": {"$from": "a.output.ids.0"}}`
	plan, err := apply(Plan{}, valid)
	require.NoError(t, err)
	_, err = apply(plan, valid)
	assert.ErrorContains(t, err, "has had all its 1 revisions")
}
