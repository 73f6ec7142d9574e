package schemaref

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlySafeReferencesPass(t *testing.T) {
	var doubling strings.Builder
	for i := range 40 {
		fmt.Fprintf(&doubling, `"d%d": {"allOf": [{"$ref": "#/$defs/d%d"}, {"$ref": "#/$defs/d%[2]d"}]},`, i, i+1)
	}
	for schema, want := range map[string]struct{ ends, bounded bool }{
		`true`: {true, true},
		`{"$id": "https://example.com/s", "items": {"$ref": "#/$defs/a~1b"}, "$defs": {"a/b": {}}}`: {true, true},
		`{"properties": {"$ref": {}, "$id": {}, "a": {"$ref": "#/anyOf/0"}}, "anyOf": [{}]}`:        {true, true},
		`{"properties": {"children": {"items": {"$ref": "#"}}}}`:                                    {true, false},
		`{"items": {"$ref": "#name"}, "$defs": {"a": {"$anchor": "name"}}}`:                         {true, false},
		`{"$ref": "#"}`: {},
		`{"anyOf": [{"type": "null"}, {"not": {"$ref": "#"}}]}`:                                  {},
		`{"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/%24defs/a"}}}`:                  {},
		`{"$ref": "#/$defs/d0", "$defs": {` + doubling.String() + `"d40": {"type": "integer"}}}`: {},
	} {
		assert.Equal(t, want.ends, CheckLoops([]byte(schema)) == nil, schema)
		assert.Equal(t, want.bounded, CheckBounded([]byte(schema)) == nil, schema)
	}
}
