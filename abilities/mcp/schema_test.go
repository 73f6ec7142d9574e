package mcp_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
)

// withSchema binds the tools "plain" and "odd", which is listed with a schema
// that the SDK's server might refuse to register.
func withSchema(t *testing.T, schema string) abilitytest.Bound {
	server := serve(t, false)
	server.add("odd", says("ran"))
	server.add("plain", says("ran"))
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			res, err := next(ctx, method, req)
			if list, ok := res.(*sdk.ListToolsResult); ok {
				list.Tools[0] = &sdk.Tool{Name: "odd", InputSchema: json.RawMessage(schema)}
			}
			return res, err
		}
	})
	return server.bind(t, mcp.Tools{})
}

func TestSchemasAreAdapted(t *testing.T) {
	const draft7 = `"$schema":"http://json-schema.org/draft-07/schema#"`
	for name, c := range map[string]struct {
		schema, want, args string
		warnings           int
	}{
		"absent": {`null`, `{"type":"object","properties":{}}`, `{}`, 0},
		"recursive": {
			`{"type":"object","properties":{"child":{"$ref":"#"},"pattern":{"type":"string"}}}`,
			`{"type":"object","properties":{"child":{"$ref":"#"},"pattern":{"type":"string"}}}`, `{"child":{"child":{}}}`, 0,
		},
		"union": {
			`{"anyOf":[{"properties":{"by":{"const":"id"},"id":{}},"required":["by","id"]},{"properties":{"by":{"const":"all"}},"required":["by"]}]}`,
			`{"type":"object","properties":{"by":{"anyOf":[{"const":"id"},{"const":"all"}]},"id":{}},"required":["by"]}`, `{"by":"all"}`, 1,
		},
		"parts by reference": {
			`{"allOf":[{"$ref":"#/$defs/a"},{"required":["b"]}],"$defs":{"a":{"properties":{"a":{}},"required":["a"]}}}`,
			`{"type":"object","properties":{"a":{}},"required":["a","b"],"$defs":{"a":{"properties":{"a":{}},"required":["a"]}}}`, `{"a":1,"b":2}`, 1,
		},
		"draft 4": {
			`{"$schema":"http://json-schema.org/draft-04/schema#","properties":{"n":{"minimum":0,"exclusiveMinimum":true}}}`,
			`{` + draft7 + `,"type":"object","properties":{"n":{"minimum":0}}}`, `{"n":1}`, 1,
		},
		"draft 2019": {`{"$schema":"https://json-schema.org/draft/2019-09/schema"}`, `{` + draft7 + `,"type":"object","properties":{}}`, `{}`, 0},
		"look-ahead": {
			`{"properties":{"a":{"pattern":"^(?!x)"},"b":{"pattern":"^x"}}}`,
			`{"type":"object","properties":{"a":{},"b":{"pattern":"^x"}}}`, `{"a":"y"}`, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			bound := withSchema(t, c.schema)
			require.JSONEq(t, c.want, string(bound.Tool("odd").Schema))
			require.Equal(t, "ran", bound.Text("odd", c.args))
			require.Len(t, bound.Warnings, c.warnings)
		})
	}
}

func TestAnUnusableSchemaCostsOnlyItsOwnTool(t *testing.T) {
	for message, schema := range map[string]string{
		"not an object":        `{"type":"string"}`,
		"not a JSON object":    `[]`,
		"not a path within":    `{"properties":{"a":{"$ref":"other.json#/a"}}}`,
		"leads back to itself": `{"properties":{"a":{"$ref":"#/$defs/a"}},"$defs":{"a":{"anyOf":[{"$ref":"#/$defs/a"}]}}}`,
		"cannot unmarshal":     `{"properties":{"a":{"minimum":"one"}}}`,
		"the limit is 65536":   `{"description":"` + strings.Repeat("a", 1<<16) + `"}`,
	} {
		bound := withSchema(t, schema)
		require.Equal(t, []string{"plain"}, bound.Names(), message)
		require.Len(t, bound.Warnings, 1)
		require.Contains(t, bound.Warnings[0], `tool "odd" is left out`)
		require.Contains(t, bound.Warnings[0], message)
	}
}
