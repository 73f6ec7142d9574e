package deploy

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/internal/workercmd"
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

// offline runs a program with none of the user's settings, so that it knows of no
// cluster or engine.
func offline(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}, &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	assert.Empty(t, stderr.String())
	return output
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// container is a worker's container, with a folder in place of its file system.
type container struct {
	t    *testing.T
	root string
}

func newContainer(t *testing.T) container {
	c := container{t, t.TempDir()}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "BELAY_") {
			t.Setenv(name, "")
		}
	}
	for _, pair := range strings.Fields(regexp.MustCompile(`(?m)^ENV (.*)`).FindStringSubmatch(read(t, "../Dockerfile"))[1]) {
		name, value, _ := strings.Cut(pair, "=")
		c.setenv(name, value)
	}
	return c
}

func (c container) inside(value string) string {
	if filepath.IsAbs(value) {
		return c.root + value
	}
	return value
}

func (c container) setenv(name, value string) { c.t.Setenv(name, c.inside(value)) }

func (c container) mkdir(path string) { require.NoError(c.t, os.MkdirAll(c.inside(path), 0o755)) }

func (c container) write(path, text string) {
	require.NoError(c.t, os.WriteFile(c.inside(path), []byte(text), 0o644))
}

// check has the real worker check its settings.
func (c container) check(args ...string) {
	c.t.Helper()
	require.FileExists(c.t, os.Getenv("BELAY_WORKER_CONFIG"))
	all := []string{"--check"}
	for _, arg := range args {
		all = append(all, c.inside(arg))
	}
	var output bytes.Buffer
	assert.Zero(c.t, workercmd.Main(c.t.Context(), all, &output, &output), "%s", &output)
}
