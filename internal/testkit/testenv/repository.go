package testenv

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Repository makes a git repository with one empty commit, unless the folder already has one.
func Repository(t testing.TB, dir string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o755))
	cmd := exec.Command("sh", "-ec", "test -e .git || { git init -qb trunk; git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m start; }")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
