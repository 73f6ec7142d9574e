package template_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/graphs/template"
)

func TestArgumentsAreRefusedOnlyIfNoStateCouldMendThem(t *testing.T) {
	t.Parallel()
	schema := json.RawMessage(`{"type": "object", "required": ["n"], "additionalProperties": false, "$defs": {"small": {"enum": [1, 2]}},
		"properties": {
			"n": {"type": "integer", "maximum": 9}, "mode": {"type": "string", "enum": ["fast", "${x}"]}, "ref": {"$ref": "#/$defs/small"},
			"list": {"type": "array", "maxItems": 2, "uniqueItems": true, "items": {"type": "object", "required": ["k"]}},
			"either": {"oneOf": [{"properties": {"k": {"const": 1}}}, {"properties": {"k": {"const": 2}}}]}}}`)
	for args, want := range map[string]string{
		`{"n": 1, "mode": "$${x}"}`:                                    "",
		`{"n": "${state.n}", "mode": "f${state.rest}"}`:                "",
		`{"n": 1, "ref": "${state.n}", "either": {"k": "${state.n}"}}`: "",
		`{"n": 1, "list": [{"k": "${state.a}"}, {"k": "${state.b}"}]}`: "",
		`{"n": 1, "list": [{"k": 1}, "${state.item}"]}`:                "",
		``:                                        `missing properties: ["n"]`,
		`{"mode": "${state.mode}"}`:               `missing properties: ["n"]`,
		`{"n": 10, "mode": "${state.mode}"}`:      "maximum",
		`{"n": "${state.n}0"}`:                    `want "integer"`,
		`{"n": "${state.n}", "ref": 3}`:           "enum",
		`{"n": 1, "mdoe": "${state.mode}"}`:       `["mdoe"]`,
		`{"n": 1, "list": [{"j": "${state.a}"}]}`: `missing properties: ["k"]`,
		`{"n": 1, "list": ["${state.a}", "${state.b}", "${state.c}"]}`: "maxItems",
	} {
		if err := (template.Arguments{Tool: "t", JSON: json.RawMessage(args)}).Fit(schema); want == "" {
			assert.NoError(t, err, args)
		} else {
			assert.ErrorContains(t, err, want, args)
		}
	}
}
