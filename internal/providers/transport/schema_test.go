package transport_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/providers/transport"
)

func TestASimpleSchemaKeepsTheMeaningAndTheOrder(t *testing.T) {
	const definitions = `"$defs":{"a/b":{"type":"string","description":"Inner."},"node":{"type":"object","properties":{"next":{"$ref":"#/$defs/node"}}}}`
	for written, want := range map[string]string{
		`true`:                      `{}`,
		`{"type":["null","array"]}`: `{"type":"array","nullable":true,"items":{}}`,
		`{"type":["string","integer"],"minimum":1}`:             `{"anyOf":[{"type":"string"},{"type":"integer","minimum":1}]}`,
		`{"anyOf":[{"$ref":"#/$defs/a~1b"},{"type":"null"}]}`:   `{"type":"string","nullable":true,"description":"Inner."}`,
		`{"allOf":[{"$ref":"#/$defs/a~1b"}],"description":"X"}`: `{"type":"string","description":"X"}`,
		`{"$ref":"#/$defs/node"}`:                               `{"type":"object","properties":{"next":{"type":"object"}}}`,
		`{"$ref":"other.json"}`:                                 `{}`,
		`{"oneOf":[{"const":"a"},{"const":"b"}]}`:               `{"anyOf":[{"type":"string","enum":["a"]},{"type":"string","enum":["b"]}]}`,
		`{"type":"integer","enum":[1,2]}`:                       `{"type":"integer","description":"One of: 1, 2."}`,
		`{"type":"object","properties":{"z":{},"type":{}},"required":["z","gone"],"additionalProperties":false}`: `{"type":"object","properties":{"z":{},"type":{}},"required":["z"]}`,
	} {
		got := transport.SimpleSchema(json.RawMessage(`{"properties":{"x":` + written + `},` + definitions + `}`))
		assert.Equal(t, `{"type":"object","properties":{"x":`+want+`}}`, string(got), written)
	}
}

func TestReferencesCannotMakeASchemaExplode(t *testing.T) {
	document := `{"$ref":"#/0"`
	for i := range 40 {
		document += fmt.Sprintf(`,"%d":{"properties":{"a":{"$ref":"#/%d"},"b":{"$ref":"#/%[2]d"}}}`, i, i+1)
	}
	assert.Less(t, len(transport.SimpleSchema(json.RawMessage(document+"}"))), 100_000)
}
