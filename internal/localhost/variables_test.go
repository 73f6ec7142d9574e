package localhost

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/registry"
)

func TestOnlyAnOlderHostsKeysAreAtRisk(t *testing.T) {
	host := record{Environment: hashEnvironment("token", []string{"OPENAI_API_KEY=1", "GROQ_API_KEY=1", "PATH=/bin"})}
	shell := environ.Vars{"GROQ_API_KEY": "2"}
	assert.Equal(t, []string{"OPENAI_API_KEY"}, host.keysAtRisk(registry.Builtin(), shell))
	host.HoldsKeys = true
	assert.Empty(t, host.keysAtRisk(registry.Builtin(), shell))
}
