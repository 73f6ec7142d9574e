package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

// barePath returns a PATH with Go, make, git and the utilities that every system has.
func barePath(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range strings.Fields("go make git sh bash cp diff dirname gzip install mkdir mktemp rm tar") {
		require.NoError(t, os.Symlink(testenv.Program(t, name), filepath.Join(dir, name)))
	}
	// A system has one of the two checksum programs. Belay needs no C compiler, but hiding one
	// would turn cgo off, and Go would then compile the Temporal server again.
	for _, name := range strings.Fields("sha256sum shasum gcc clang as ld") {
		if path, err := exec.LookPath(name); err == nil {
			require.NoError(t, os.Symlink(path, filepath.Join(dir, name)))
		}
	}
	return dir
}

func TestInstalledCopiesDoTheMainJobWithNoCheckout(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(filepath.Join(testenv.Root(), ".git")); err != nil {
		testenv.Missing(t, "this copy is not a git repository")
	}
	dir, path := t.TempDir(), "PATH="+barePath(t)
	clone := filepath.Join(dir, "clone")
	do := func(program string, args ...string) string {
		cmd := exec.Command(testenv.Program(t, program), args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), path)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	do("git", "clone", "--quiet", "--depth=1", "file://"+testenv.Root(), clone)
	commit := do("git", "-C", clone, "rev-parse", "HEAD")[:12]
	// A release's own flags would compile the Temporal server again.
	do("make", "-C", clone, "install", "dist", "PREFIX="+dir, "DIST_DIR="+dir, "DIST_BUILD=go build",
		"DIST_TARGETS="+runtime.GOOS+"/"+runtime.GOARCH)
	require.NoError(t, os.RemoveAll(clone))

	unpacked := "belay-" + runtime.GOOS + "-" + runtime.GOARCH
	archive := unpacked + ".tar.gz"
	read := func(elem ...string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, filepath.Join(elem...)))
		require.NoError(t, err)
		return data
	}
	assert.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256(read(archive)), archive), string(read("SHA256SUMS")))
	do("tar", "-xzf", archive)
	for shell, registration := range map[string]string{"bash": "-F __start_belay belay", "zsh": "#compdef belay", "fish": "complete -c belay"} {
		assert.Contains(t, string(read(unpacked, "completions", "belay."+shell)), registration)
	}

	for _, installed := range []string{"bin", unpacked} {
		m, belay := newMachine(t), filepath.Join(dir, installed, "belay")
		m.setenv("TMPDIR="+t.TempDir(), path)
		stdout := func(program string, args ...string) string {
			return m.launch(m.command(program, args...)).wait().exits(0).stdout
		}
		assert.Contains(t, stdout(filepath.Join(testenv.Root(), "examples", "demo", "run"), belay), "+++ ", "the demo shows the agent's change")
		version := stdout(belay, "version")
		assert.Regexp(t, `^belay version .*`+commit+`\n$`, version)
		assert.Equal(t, version, stdout(belay, "--version"))
		assert.Contains(t, stdout(belay, "__complete", "appr"), "approve", "the completion scripts ask the binary")
		assert.FileExists(t, filepath.Join(dir, installed, "belay-worker"))
	}
}
