package binding_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzCorrectingArgumentsOnceIsEnoughAndHarmsNone(f *testing.F) {
	for _, seed := range []string{
		`{"Path": "a", "start-line": "2.0", "force": "True", "note": "null", "limit": "null"}`, `{"path": "a", "level": 2.0, "extra": [1.0]}`,
		`{"path": "a", "edits": "[{\"oldText\": \"x\", \"then\": {\"all\": null}}]"}`, `"{\"path\": \"a\"}"`, `{"counts": {"a": "1", "b": null}}`,
		`{"path": "a", "path": "b"}`, `{"USER_ID": "a", "ratio": "1e3"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tool, given := toolWith(t, editSchema), json.RawMessage(text)
		corrected := tool.Correct(given)
		if !json.Valid(given) {
			require.Equal(t, text, string(corrected))
			return
		}
		require.True(t, json.Valid(corrected), "%s", corrected)
		if tool.Validate(given) == nil {
			assert.JSONEq(t, text, string(corrected), "valid arguments keep their meaning")
		}
		if tool.Validate(corrected) == nil {
			assert.Equal(t, string(corrected), string(tool.Correct(corrected)))
		}
	})
}
