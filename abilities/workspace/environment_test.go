package workspace

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACommandNeverGetsAProvidersCredentials(t *testing.T) {
	// RUST_GATEWAY would pass as one of the usual variables.
	secrets := []string{"RUST_GATEWAY", "work_login"}
	for _, name := range append(secrets, "GEMINI_API_KEY", "AZURE_OPENAI_API_KEY") {
		t.Setenv(name, "a credential")
		assert.NotContains(t, environment([]string{name}, secrets), name+"=a credential")
	}
	assert.Contains(t, environment([]string{"work_login"}, nil), "work_login=a credential")
}
