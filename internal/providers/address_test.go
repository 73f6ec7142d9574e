package providers

import (
	"testing"

	"github.com/ollama/ollama/envconfig"
	"github.com/stretchr/testify/assert"
)

func TestOllamasAddressIsReadAsOllamaReadsIt(t *testing.T) {
	for _, value := range []string{
		"gpu", "gpu:8000", "0.0.0.0", "[::]:8000", "::1", "[::1]", "http://gpu", "https://gpu/ollama", "ollama.com", `"gpu:1"`, "gpu:99999", "http",
	} {
		t.Setenv("OLLAMA_HOST", value)
		assert.Equal(t, envconfig.ConnectableHost().String(), ollamaAddress(value), value)
	}
}
