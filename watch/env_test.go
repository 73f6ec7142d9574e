package watch_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/watch"
)

func TestAWatchReadsOnlyTheSecretsThatItsWorkerAllows(t *testing.T) {
	dir := t.TempDir()
	for _, user := range []string{"ada", "ada2"} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, user), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, user, "key"), []byte("\ufeffof "+user+"\r\n"), 0o600))
	}
	require.NoError(t, os.Symlink("../ada2/key", filepath.Join(dir, "ada", "link")))
	t.Setenv("WATCH_ada_URL", "mine")
	t.Setenv("WATCH_bob_URL", "his")
	env := watch.Env{Owner: harness.Identity{Tenant: "t", User: "ada"}, Root: filepath.Join(dir, "ada"),
		Access: watch.Access{Folders: []string{filepath.Join(dir, "{user}")}, Variables: []string{"WATCH_{user}_*"}}}

	secret, err := env.Secret("key", "")
	require.NoError(t, err)
	assert.Equal(t, "of ada", secret)
	secret, err = env.Secret("", "WATCH_ada_URL")
	require.NoError(t, err)
	assert.Equal(t, "mine", secret)

	for _, file := range []string{"../ada2/key", filepath.Join(dir, "ada2", "key"), "link"} {
		_, err = env.Secret(file, "")
		assert.Error(t, err, file)
	}
	_, err = env.Secret("", "WATCH_bob_URL")
	assert.ErrorContains(t, err, "does not let the watch read")
	env.Owner.User = "*"
	_, err = env.Secret("", "WATCH_bob_URL")
	assert.ErrorContains(t, err, "does not let the watch read")
	env.Access = watch.Access{}
	_, err = env.Secret("key", "")
	assert.ErrorContains(t, err, "does not let the watch read")
}
