package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/testenv"
)

// startOllama gives the machine a real Ollama with one model, "tiny", whose
// weights are random.
func (m *machine) startOllama() {
	ollama, python := testenv.Program(m.t, "ollama"), testenv.Program(m.t, "python3")
	generator, home := testenv.Data(m.t, "tools", "tiny-gguf"), m.t.TempDir()
	m.setenv(fmt.Sprintf("OLLAMA_HOST=127.0.0.1:%d", testenv.FreePort(m.t)))
	launch := func(program string, args ...string) *process {
		cmd := m.command(program, args...)
		cmd.Env = append(cmd.Env, "HOME="+home, "OLLAMA_MODELS="+filepath.Join(home, "models"), "OLLAMA_NO_CLOUD=1")
		return m.launch(cmd)
	}
	server := launch(ollama, "serve")
	m.t.Cleanup(func() { // An interrupt lets it stop its runners.
		require.NoError(m.t, server.cmd.Process.Signal(os.Interrupt))
		server.wait()
	})
	server.expect("Listening on")
	launch(python, generator, home).wait().exits(0)
	launch(ollama, "create", "tiny", "-f", filepath.Join(home, "Modelfile")).wait().exits(0)
}

func TestARealOllama(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.startOllama()
	brief := m.write("brief.yaml", "id: brief\nextends: base\nmodels: {main: {max_output_tokens: 8}}\n")

	// Random weights never come to an end, so the run stops at its limit.
	r := m.run("run", "--harness", brief, "--context-window", "2048", "--max-model-calls", "1", "--json", "hello").exits(3)
	assert.Contains(t, r.stderr, "using ollama/tiny")
	assert.NotEmpty(t, r.events(harness.TextDelta))
	assert.Positive(t, r.finished().Usage.InputTokens)
	assert.Equal(t, 8, r.finished().Usage.OutputTokens)
	assert.Zero(t, r.finished().Budget.UnknownUsageCalls)

	// This model takes a token for each byte, so only the server can tell.
	r = m.run("run", "--harness", brief, "--context-window", "2048", "--json", strings.Repeat("word ", 700)).exits(1)
	assert.Equal(t, harness.ReasonContextOverflow, r.finished().Reason, r.stderr)

	r = m.run("run", "--model", "ollama/absent", "hello")
	assert.NotZero(t, r.code)
	assert.Contains(t, r.stderr, `model "absent" is not in Ollama: run "ollama pull absent"`)
}
