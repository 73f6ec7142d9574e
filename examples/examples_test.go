package examples_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

func standalone(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "go"), args...)
	cmd.Dir, cmd.Env = "standalone", append(os.Environ(), "GOWORK=off")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\nIf the main module's dependencies have changed, run in examples/standalone: go vet -mod=mod .", out)
}

func TestAnotherModuleTestsItsHarness(t *testing.T) {
	standalone(t, "test", "-vet=off", ".")
}

func TestAnotherModulesProgramRunsOnARealServer(t *testing.T) {
	server, database, dir := temporaltest.Server(t), storetest.StartPostgres(t).Database(t), t.TempDir()
	program, script := filepath.Join(dir, "standalone"), filepath.Join(dir, "script.yaml")
	standalone(t, "build", "-o", program, ".")
	require.NoError(t, os.WriteFile(script, []byte(`replies:
  - tool_calls: [{name: now, arguments: {zone: UTC}}]
  - text: It is late.
`), 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "What time is it?")
	cmd.Env = []string{
		"HOME=" + dir, "BELAY_MODEL=script/" + script, "BELAY_DATABASE_URL=" + database, "TEMPORAL_ADDRESS=" + server.FrontendHostPort(),
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, "It is late.\n", string(out))
}
