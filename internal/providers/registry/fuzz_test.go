package registry

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/config/yamlfile"
)

func FuzzANewEndpointGetsNoKeyThatItDoesNotName(f *testing.F) {
	f.Add("work: {api: OpenAI, base_url: 'https://llm.example.com/v1', key_from: WORK_KEY, headers_from: {X-Team: TEAM}}")
	f.Add("' Proxy': {api: anthropic, base_url: 'http://example.com', models: {m: {context_window: 8, price: {input: 1, output: 2}}}}")
	f.Add("{OpenAI: {key_command: [pass, key]}, ollama: {base_url: 'http://example.com'}}")
	f.Fuzz(func(t *testing.T, text string) {
		section, err := yamlfile.Parse("config.yaml", []byte(text))
		if err != nil {
			t.Skip()
		}
		endpoints, err := Read(section)
		if err != nil {
			require.ErrorContains(t, err, "config.yaml")
			return
		}
		rows, err := With(endpoints)
		require.NoError(t, err)
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(Names(rows)))), len(rows), "two providers have one name")
		for _, row := range rows[len(Builtin()):] {
			assert.NotContains(t, row.Name, "/")
			assert.Regexp(t, `^(?i:https?)://`, row.Settings.BaseURL)
			assert.Equal(t, row.Settings.KeyFrom, row.KeyVariable)
		}
	})
}
