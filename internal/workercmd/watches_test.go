package workercmd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/watch"
)

func TestWatchesReadOnlyWhatTheFileAllowsAndRunsNoneOfIt(t *testing.T) {
	config, dir := defaults(), t.TempDir()
	assert.Zero(t, config.workerOptions().Watches.Access)

	file := filepath.Join(dir, "worker.yaml")
	require.NoError(t, os.WriteFile(file, []byte(`watches: {folders: ["secrets/{tenant}"], variables: [HOOK], gmail_push: {listen: ":8086"}}`), 0o600))
	require.NoError(t, config.read(file))
	assert.Equal(t, watch.Access{Folders: []string{filepath.Join(dir, "secrets", "{tenant}")}, Variables: []string{"HOOK"}}, config.workerOptions().Watches.Access)
	assert.Contains(t, config.confinement().Hidden, filepath.Join(dir, "secrets"))
	assert.ErrorContains(t, config.validate(), "watches.gmail_push: a push endpoint needs the audience")
}
