package localhost

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/providers/registry"
)

func TestOnlyAMissingVariableIsLacking(t *testing.T) {
	running := fingerprint{"PATH": "a", "OPENAI_API_KEY": "b", binaryName: "c"}
	assert.True(t, fingerprint{"PATH": "a", binaryName: "c"}.lacks(running))
	assert.False(t, fingerprint{"PATH": "a", "OPENAI_API_KEY": "corrected"}.lacks(running))
	assert.False(t, fingerprint{"PATH": "a", "OPENAI_API_KEY": "b", "OLLAMA_HOST": "d"}.lacks(running))
}

func TestAShellWithNoKeyCanUseTheHostsButNoOtherEndpoint(t *testing.T) {
	running := fingerprint{"PATH": "a", "OLLAMA_HOST": "b", "OPENAI_API_KEY": "c", "OPENAI_BASE_URL": "d"}
	assert.True(t, fingerprint{"PATH": "a", "OLLAMA_HOST": "b"}.differsOnlyInKeys(running, registry.Builtin()))
	assert.True(t, fingerprint{"PATH": "a", "OLLAMA_HOST": "b", "OPENAI_BASE_URL": "d"}.differsOnlyInKeys(running, registry.Builtin()))
	for why, shell := range map[string]fingerprint{
		"another PATH":       {"PATH": "z", "OLLAMA_HOST": "b"},
		"another endpoint":   {"PATH": "a", "OLLAMA_HOST": "b", "OPENAI_BASE_URL": "z"},
		"OpenAI's own":       {"PATH": "a", "OLLAMA_HOST": "b", "OPENAI_API_KEY": "c"},
		"Ollama's default":   {"PATH": "a"},
		"a key that it adds": {"PATH": "a", "OLLAMA_HOST": "b", "ANTHROPIC_API_KEY": "z"},
	} {
		assert.False(t, shell.differsOnlyInKeys(running, registry.Builtin()), why)
	}
}

func TestEndpointsAndTheirVariablesArePartOfTheFingerprint(t *testing.T) {
	home := t.TempDir()
	var providers []registry.Row
	take := func(settings string, env ...string) fingerprint {
		require.NoError(t, os.WriteFile(filepath.Join(home, SettingsFile), []byte(settings), 0o600))
		var err error
		providers, err = readProviders(home)
		require.NoError(t, err)
		f, err := takeFingerprint("token", env, providers, "")
		require.NoError(t, err)
		return f
	}
	const work = `providers: {work: {api: openai, base_url: "http://a", key_from: WORK}}`
	running := take(work, "WORK=1", "GROQ_API_KEY=1")

	assert.Empty(t, take("# A comment.\r\nmodel: work/m\r\n"+work, "WORK=1", "GROQ_API_KEY=1", "UNRELATED=1").differences(running))
	assert.Equal(t, []string{"GEMINI_BASE_URL", "WORK"}, take(work, "WORK=2", "GROQ_API_KEY=1", "GEMINI_BASE_URL=1").differences(running))
	assert.True(t, take(work).differsOnlyInKeys(running, providers))

	moved := take(`providers: {work: {api: openai, base_url: "http://b", key_from: WORK}}`, "WORK=1", "GROQ_API_KEY=1")
	assert.Equal(t, []string{"providers.work of config.yaml"}, moved.differences(running))
	assert.False(t, moved.differsOnlyInKeys(running, providers))
	assert.False(t, take("", "GROQ_API_KEY=1").differsOnlyInKeys(running, providers), "the endpoint was removed")
}
