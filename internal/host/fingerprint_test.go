package host

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAMissingVariableIsLacking(t *testing.T) {
	running := fingerprint{"PATH": "a", "OPENAI_API_KEY": "b", binaryName: "c"}
	assert.True(t, fingerprint{"PATH": "a", binaryName: "c"}.lacks(running))
	assert.False(t, fingerprint{"PATH": "a", "OPENAI_API_KEY": "corrected"}.lacks(running))
	assert.False(t, fingerprint{"PATH": "a", "OPENAI_API_KEY": "b", "OLLAMA_HOST": "d"}.lacks(running))
}

func TestAShellWithNoKeyCanUseTheHostsButNoOtherEndpoint(t *testing.T) {
	running := fingerprint{"PATH": "a", "OLLAMA_HOST": "b", "OPENAI_API_KEY": "c", "OPENAI_BASE_URL": "d"}
	assert.True(t, fingerprint{"PATH": "a", "OLLAMA_HOST": "b"}.differsOnlyInKeys(running))
	assert.True(t, fingerprint{"PATH": "a", "OLLAMA_HOST": "b", "OPENAI_BASE_URL": "d"}.differsOnlyInKeys(running))
	for why, shell := range map[string]fingerprint{
		"another PATH":       {"PATH": "z", "OLLAMA_HOST": "b"},
		"another endpoint":   {"PATH": "a", "OLLAMA_HOST": "b", "OPENAI_BASE_URL": "z"},
		"OpenAI's own":       {"PATH": "a", "OLLAMA_HOST": "b", "OPENAI_API_KEY": "c"},
		"Ollama's default":   {"PATH": "a"},
		"a key that it adds": {"PATH": "a", "OLLAMA_HOST": "b", "ANTHROPIC_API_KEY": "z"},
	} {
		assert.False(t, shell.differsOnlyInKeys(running), why)
	}
}
