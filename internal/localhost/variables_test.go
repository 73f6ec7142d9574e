package localhost

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheVariablesThatARunReadsMustMatch(t *testing.T) {
	read := []string{"SAME", "CHANGED", "ADDED", "DROPPED", "EMPTY", "UNSET"}
	of := func(environ ...string) fingerprint {
		return fingerprint{}.including(hashEnvironment("token", environ), read)
	}
	host := of("SAME=1", "CHANGED=1", "DROPPED=1", "OTHER=1")
	terminal := of("SAME=1", "CHANGED=2", "ADDED=1", "EMPTY=", "OTHER=2")
	assert.Equal(t, []string{"ADDED", "CHANGED", "DROPPED"}, terminal.differences(host))
}
