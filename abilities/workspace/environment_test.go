package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
)

func TestACommandNeverGetsAProvidersCredentials(t *testing.T) {
	// RUST_GATEWAY would pass as one of the usual variables.
	secrets := []string{"RUST_GATEWAY", "work_login"}
	for _, name := range append(secrets, "GEMINI_API_KEY", "AZURE_OPENAI_API_KEY") {
		assert.NotContains(t, environment(environ.Vars{name: "a credential"}, []string{name}, secrets), name)
	}
	assert.Contains(t, environment(environ.Vars{"work_login": "a credential"}, []string{"work_login"}, nil), "work_login")
}

func TestACommandHasItsRunsVariablesAndNotTheWorkers(t *testing.T) {
	t.Setenv("NODE_ENV", "the worker's")
	tools, cache := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(tools, "own-tool"), []byte("#!/bin/sh\necho own\n"), 0o755))
	b := newBench(t, func(_ *Workspace, env *harness.Env) {
		env.Environ = []string{"PATH=" + tools + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GOCACHE=" + cache, "MODE=test", "UNASKED=1"}
		env.PassedVariables = []string{"MODE"}
	})
	assert.Equal(t, "own\n[] [test] []", strings.TrimSpace(b.ok(sh(`own-tool; echo "[$NODE_ENV] [$MODE] [$UNASKED]"; touch "$GOCACHE/built"`))))
	assert.FileExists(t, filepath.Join(cache, "built"), "the run's own cache is writable")
}

func TestASecretThatACommandIsGivenIsRemovedFromItsOutput(t *testing.T) {
	b := newBench(t, func(w *Workspace, env *harness.Env) {
		env.Environ = []string{"PATH=" + os.Getenv("PATH"), "API_TOKEN=made-up-token", "DB=postgres://me:made-up-password@db", "MODE=production"}
		w.Env, env.PassedVariables = []string{"DB"}, []string{"API_TOKEN", "MODE"}
	})
	var progress strings.Builder
	call := b.prepare(sh(`printf made-up; sleep 0.2; echo "${API_TOKEN#made-up} $DB $MODE"`))
	call.progress = &progress
	out, err := call.run(t.Context())
	require.NoError(t, err)
	const want = "[redacted] postgres://me:[redacted]@db production"
	assert.Equal(t, want, strings.TrimSpace(out.Text))
	assert.Equal(t, want, strings.TrimSpace(progress.String()))
}

func TestKeyFilesAreHiddenEvenInsideTheWorkspace(t *testing.T) {
	needSandbox(t)
	b := newBench(t, func(_ *Workspace, env *harness.Env) {
		home := env.Workspace
		env.Environ = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_CONFIG_HOME=" + home + "/settings"}
		env.Hidden = []string{filepath.Join(home, "belay-home")}
	})
	for _, name := range []string{".config/belay.env", "settings/belay.env", ".local/state/belay/keys/key.json", "belay-home/keys/key.json"} {
		b.put(name, secret)
		assert.NotContains(t, b.call(sh("cat "+name)).Text, secret, name)
		b.refused("hidden", readArgs{Path: name})
	}
}
