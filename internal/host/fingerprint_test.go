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
