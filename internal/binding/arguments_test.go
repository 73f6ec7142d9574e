package binding_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
)

const editSchema = `{
	"type": "object", "additionalProperties": false, "required": ["path"],
	"properties": {
		"path": {"type": "string"},
		"start_line": {"type": "integer"},
		"ratio": {"type": "number"},
		"force": {"type": "boolean"},
		"note": {"type": ["string", "null"]},
		"mode": {"type": ["string", "null"], "enum": ["fast", "safe"]},
		"level": {"enum": [1, 2]},
		"id": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
		"limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
		"end_line": {"$ref": "#/properties/limit/anyOf/0"},
		"edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
		"counts": {"type": "object", "additionalProperties": {"type": "integer"}},
		"extra": {},
		"user_id": {"type": "string"},
		"userId": {"type": "string"}
	},
	"$defs": {"edit": {
		"type": "object", "additionalProperties": false, "required": ["old_text"],
		"properties": {"old_text": {"type": "string"}, "all": {"type": "boolean"}, "then": {"oneOf": [{"$ref": "#/$defs/edit"}, {"type": "null"}]}}
	}}
}`

func toolWith(t *testing.T, schema string) binding.Tool {
	t.Helper()
	tool := read
	tool.Schema = []byte(schema)
	compiled, _ := bound(t, harness.Binding{Tools: []harness.Tool{tool}}).Tool(tool.Name)
	return compiled
}

func TestArgumentsAreCorrectedWhereTheMeaningIsCertain(t *testing.T) {
	tool := toolWith(t, editSchema)
	for given, want := range map[string]string{
		`{"path":"a","start_line":null,"mode":null,"note":null,"limit":null}`:      `{"path":"a","note":null,"limit":null}`,
		`{"path":"null","start_line":"null","force":"null"}`:                       `{"path":"null"}`,
		`{"path":"2.0","start_line":2.0,"ratio":1.0}`:                              `{"path":"2.0","start_line":2,"ratio":1.0}`,
		`{"path":"a","start_line":"-30.00","counts":{"x":0.0}}`:                    `{"path":"a","start_line":-30,"counts":{"x":0}}`,
		`{"path":"a","offset":null}`:                                               `{"path":"a"}`,
		`{"start_line":"3","path":"7","ratio":" -0.5 "}`:                           `{"start_line":3,"path":"7","ratio":-0.5}`,
		`{"path":"true","force":"False","id":"42"}`:                                `{"path":"true","force":false,"id":"42"}`,
		`{"path":"a","level":"2","limit":"5","end_line":"9"}`:                      `{"path":"a","level":2,"limit":5,"end_line":9}`,
		`{"path":"a","limit":"null"}`:                                              `{"path":"a","limit":null}`,
		`{"path":"a","limit":"9007199254740993","id":1e2}`:                         `{"path":"a","limit":9007199254740993,"id":1e2}`,
		`{"Path":"<a>","startLine":"1","END-LINE":2}`:                              `{"path":"<a>","start_line":1,"end_line":2}`,
		`{"path":"a","edits":"[]"}`:                                                `{"path":"a","edits":[]}`,
		`{"path":"a","edits":"[{\"oldText\":\"1\",\"all\":\"true\"}]"}`:            `{"path":"a","edits":[{"old_text":"1","all":true}]}`,
		`{"path":"a","edits":[{"old_text":"","then":{"OldText":"&","all":null}}]}`: `{"path":"a","edits":[{"old_text":"","then":{"old_text":"&"}}]}`,
		`{"path":"a","counts":{"Path":"1"},"extra":{"n":"1","m":null}}`:            `{"path":"a","counts":{"Path":1},"extra":{"n":"1","m":null}}`,
		` "{\"path\": \"a\"}" `:                                                    `{"path":"a"}`,
	} {
		got := tool.Correct([]byte(given))
		assert.Equal(t, want, string(got), given)
		assert.NoError(t, tool.Validate(got), given)
	}
}

func TestDoubtfulArgumentsStayInvalid(t *testing.T) {
	tool := toolWith(t, editSchema)
	for _, given := range []string{
		`{"path":"a","start_line":"3`,
		`{"path":"a","edits":"[{\"old_text\":\"x\"}"}`,
		`{"path":"a","edits":"[{\"old_text\":\"x\",\"old_text\":\"y\"}]"}`,
		`{"path":"a","edits":{"old_text":"x"}}`,
		`{"path":"a","edits":[null]}`,
		`{"path":"a","start_line":"3.5"}`,
		`{"path":"a","start_line":2.05}`,
		`{"path":"a","start_line":"007"}`,
		`{"path":"a","start_line":"1,000"}`,
		`{"path":"a","start_line":""}`,
		`{"path":"a","force":"yes"}`,
		`{"path":"a","force":"1"}`,
		`{"path":"a","counts":{"x":null}}`,
		`{"path":"a","Path":"b"}`,
		`{"PATH":"a","Path":"b"}`,
		`{"path":"a","UserID":"u"}`,
		`{"filePath":"a"}`,
		`{"path":1.10}`,
		`null`,
		``,
	} {
		got := tool.Correct([]byte(given))
		assert.Equal(t, given, string(got))
		assert.Error(t, tool.Validate(got), given)
	}
	assert.ErrorContains(t, tool.Validate(tool.Correct([]byte(`{"path":null}`))), "path")
}

func TestValidArgumentsAreKeptByteForByte(t *testing.T) {
	const given = "{ \"ratio\": 1.50,\n\"path\": \"\\u0061\", \"note\": null }"
	assert.Equal(t, given, string(toolWith(t, editSchema).Correct([]byte(given))))
	assert.Equal(t, given, string(binding.Tool{}.Correct([]byte(given))), "an unknown tool has no schema")
}

func TestTheSignatureNamesEveryArgumentAndIsBounded(t *testing.T) {
	signature := toolWith(t, editSchema).Signature()
	require.True(t, strings.HasPrefix(signature, "{path: string, counts?: object, edits?: [{old_text: string, all?: boolean, then?: object}], "), signature)
	assert.Contains(t, signature, "extra?: any, force?: boolean, id?: string or integer, level?: integer, limit?: integer")

	var properties []string
	for i := range 1000 {
		properties = append(properties, fmt.Sprintf(`"p%d":{"type":"string"}`, i))
	}
	signature = toolWith(t, `{"type":"object","required":["p999"],"properties":{`+strings.Join(properties, ",")+`}}`).Signature()
	assert.LessOrEqual(t, len(signature), 1500)
	assert.Contains(t, signature, "{p999: string, ")
}
