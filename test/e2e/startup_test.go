package e2e

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Every command pays for the initialisation of every package. The test counts bytes and
// collections, which unlike times do not depend on the machine's load.
func TestStartingDoesLittleWork(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	trace := func(settings ...string) string {
		cmd := m.command(binary, "--help")
		cmd.Env = append(append(cmd.Env, "GODEBUG=inittrace=1,gctrace=1"), settings...)
		return m.launch(cmd).wait().exits(0).stderr
	}
	const collection = "gc 1 @"
	assert.Contains(t, trace("GOGC=10"), collection, "the user's setting is ignored")
	usual := trace()
	assert.NotContains(t, usual, collection)

	packages := regexp.MustCompile(`init (github.com/belay/belay\S*) .* (\d+) bytes`).FindAllStringSubmatch(usual, -1)
	require.NotEmpty(t, packages)
	for _, match := range packages {
		allocated, err := strconv.Atoi(match[2])
		require.NoError(t, err)
		assert.Less(t, allocated, 500_000, "%s should build its costly values on first use, with sync.OnceValue", match[1])
	}
}
