package git_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/exec/git"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestASlowReaderGetsAllOfTheOutput(t *testing.T) {
	t.Parallel()
	// This fits in a pipe, so git exits while most of it is still unread.
	text := strings.Repeat("a line\n", 8000)
	var got bytes.Buffer
	slow := writerFunc(func(p []byte) (int, error) {
		if got.Len() == 0 {
			time.Sleep(2 * time.Second)
		}
		return got.Write(p)
	})
	require.NoError(t, git.Program{Dir: t.TempDir()}.Run(t.Context(), strings.NewReader(text), slow, "stripspace"))
	assert.Equal(t, text, got.String())
}

func TestAReaderThatFailsEndsTheCommand(t *testing.T) {
	t.Parallel()
	failing := writerFunc(func([]byte) (int, error) { return 0, errors.New("no room") })
	for _, lines := range []int{1, 100_000} {
		text := strings.NewReader(strings.Repeat("a line\n", lines))
		assert.Error(t, git.Program{Dir: t.TempDir()}.Run(t.Context(), text, failing, "stripspace"))
	}
}

func TestAProgramThatGitLeavesRunningDoesNotFailTheCommand(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Like a filter's daemon, the loop keeps git's standard error open.
	config := filepath.Join(dir, "config")
	require.NoError(t, os.WriteFile(config, []byte(`[alias]
	linger = "!while [ -e config ]; do sleep 0.1; done >/dev/null & echo done"
`), 0o600))
	output, err := git.Program{Dir: dir, Env: []string{"GIT_CONFIG_GLOBAL=" + config}}.Output(t.Context(), "linger")
	require.NoError(t, err)
	assert.Equal(t, "done", output)
}
