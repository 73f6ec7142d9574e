package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

func TestInstalledCopiesDoTheMainJobWithNoCheckout(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(filepath.Join(testenv.Root(), ".git")); err != nil {
		testenv.Missing(t, "this copy is not a git repository")
	}
	dir := t.TempDir()
	clone := filepath.Join(dir, "clone")
	do := func(program string, args ...string) {
		output, err := exec.Command(testenv.Program(t, program), args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	do("git", "clone", "--quiet", "--depth=1", "file://"+testenv.Root(), clone)
	// A release's own flags would compile the Temporal server again.
	do("make", "-C", clone, "install", "dist", "PREFIX="+dir, "DIST_DIR="+dir, "DIST_BUILD=go build",
		"DIST_TARGETS="+runtime.GOOS+"/"+runtime.GOARCH)
	require.NoError(t, os.RemoveAll(clone))
	archive := "belay-" + runtime.GOOS + "-" + runtime.GOARCH
	do("tar", "-C", dir, "-xzf", filepath.Join(dir, archive+".tar.gz"))

	for _, installed := range []string{"bin", archive} {
		m := newMachine(t)
		m.setenv("TMPDIR=" + t.TempDir())
		demo := m.command(filepath.Join(testenv.Root(), "examples", "demo", "run"), filepath.Join(dir, installed, "belay"))
		assert.Contains(t, m.launch(demo).wait().exits(0).stdout, "+++ ", "the demo shows the agent's change")
		assert.FileExists(t, filepath.Join(dir, installed, "belay-worker"))
	}
}
