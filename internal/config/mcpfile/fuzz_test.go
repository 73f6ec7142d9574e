package mcpfile

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzEveryUsableServerHasItsOwnIDAndOneTransport(f *testing.F) {
	f.Add(`{"mcpServers": {"a b": {"command": "npx -y x"}, "a-b": {"url": "https://example.com/sse"},}} // Two names.`)
	f.Add("\uFEFF" + `{"servers": {"日本": {"type": "http", "url": "${URL:-${B}}", "headers": {"A": 1}, "oauth": {"callbackPort": 80}}}}`)
	f.Add(`/* A plugin. */ {"1": {"command": ["~/x", "--key=${env:K}"], "env": {"A": null}, "disabled": false}}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse(Name, []byte(text))
		if err != nil {
			require.ErrorContains(t, err, Name)
		}
		seen := map[string]bool{}
		for _, server := range file.Servers {
			assert.Regexp(t, `^[A-Za-z][A-Za-z0-9_-]{0,29}$`, server.ID)
			if server.Err != nil {
				continue
			}
			assert.False(t, seen[server.ID], "two servers have the ID %s", server.ID)
			seen[server.ID] = true
			assert.NotEqual(t, len(server.Command) > 0, server.URL != "")
			// Only the variables that the server lists are needed to expand it.
			set := map[string]bool{}
			for _, name := range server.Variables() {
				set[name] = true
			}
			_, _, _ = server.Expand("/project", func(name string) (string, bool) {
				assert.True(t, set[name], "%s is not listed", name)
				return "value", true
			})
		}
	})
}

func FuzzAnArgumentIsNotTakenForAComment(f *testing.F) {
	for _, seed := range []string{"https://example.com/*", `a\`, `\"//`, "/* x */", ",]", "\u2028"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, argument string) {
		if !utf8.ValidString(argument) || strings.ContainsRune(argument, 0) {
			t.Skip()
		}
		quoted, err := json.Marshal(argument)
		require.NoError(t, err)
		file, err := Parse(Name, []byte(`{"mcpServers": {"a": {"command": "x", "args": [`+string(quoted)+`, /* " */ "last",]}}} // "`))
		require.NoError(t, err)
		assert.Equal(t, []string{"x", argument, "last"}, file.Servers[0].Command)
	})
}
