package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/testenv"
)

// examine runs the doctor, and returns each check as "STATUS: DETAIL; FIX".
func (m *machine) examine(status int, args ...string) map[string]string {
	m.t.Helper()
	var report struct {
		OK     bool
		Checks []struct{ Check, Status, Detail, Fix string }
	}
	output := m.run(append([]string{"doctor", "--json"}, args...)...).exits(status).stdout
	require.NoError(m.t, json.Unmarshal([]byte(output), &report))
	assert.Equal(m.t, status == 0, report.OK)
	checks := map[string]string{}
	for _, c := range report.Checks {
		assert.Equal(m.t, c.Status != "ok", c.Fix != "", "a fix goes with each finding that needs one: %+v", c)
		checks[c.Check] = fmt.Sprintf("%s: %s; %s", c.Status, c.Detail, c.Fix)
	}
	return checks
}

func TestTheDoctorChecksAModelOfEachProvider(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(fakellm.CallTool("echo", `{"text":"hello"}`)))
	for _, api := range fakellm.APIs {
		checks := m.examine(0, "--model", string(api)+"/fake")
		for _, name := range []string{"settings", "model", "window", "tools", "store", "host"} {
			assert.Regexp(t, "^ok", checks[name], "%s of %s", name, api)
		}
	}
	assert.Regexp(t, "^problem: 2,048 tokens.*--context-window", m.examine(1, "--context-window", "2048")["window"])
	assert.Regexp(t, "^warning", m.examine(0, "--sandbox", "off")["sandbox"])
	assert.Regexp(t, `^problem: there is no provider "olama"`, m.examine(1, "--model", "olama/x")["model"])
	assert.Regexp(t, `^problem: none listens on the queue "mine"`, m.examine(1, "--task-queue", "mine")["workers"])

	require.NoError(t, os.WriteFile(filepath.Join(m.home, "config.yaml"), []byte("modell: x\n"), 0o600))
	assert.Regexp(t, `problem +settings .*config.yaml:1.*\n +fix: .*\nok +model`, m.run("doctor").exits(1).stdout)
}

func TestTheDoctorSaysHowToGetAModelThatWorks(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := fakellm.Start(t, fakellm.Options{Models: []string{"plain", "claude-sonnet-5"}, OllamaCapabilities: []string{"completion"}, AllowViolations: true},
		fakellm.ByRound(fakellm.Say("Hello.")))
	m.setenv(llm.Env()...)
	assert.Regexp(t, "^ok: anthropic/.*because ANTHROPIC_API_KEY is set", m.examine(0)["model"])
	m.setenv("OPENAI_API_KEY=", "ANTHROPIC_API_KEY=")
	assert.Regexp(t, "^problem: no model is set.*ollama pull", m.examine(1)["model"])
	m.setenv(llm.Env()...)
	assert.Regexp(t, "^problem.*ollama pull absent", m.examine(1, "--model", "ollama/absent")["model"])
	assert.Regexp(t, "^problem: the model cannot call tools", m.examine(1, "--model", "ollama/plain")["tools"])
	assert.Regexp(t, "^warning: the model did not call", m.examine(0, "--model", "openai/plain")["tools"])

	m.setenv("OPENAI_API_KEY=sk-wrong-0123456789")
	refused := m.examine(1, "--model", "openai/plain")["model"]
	assert.Regexp(t, "^problem.*OPENAI_API_KEY", refused)
	assert.NotContains(t, refused, "sk-wrong-0123456789")
}

func TestTheDoctorChecksAConfiguredDatabaseAndTemporal(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	closed := fmt.Sprintf("127.0.0.1:%d", testenv.FreePort(t))
	m.setenv("BELAY_DATABASE_URL=postgres://me:hunter2@"+closed+"/belay", "TEMPORAL_ADDRESS="+closed)
	checks := m.examine(1)
	assert.Regexp(t, "^problem.*BELAY_DATABASE_URL", checks["store"])
	assert.NotContains(t, checks["store"], "hunter2")
	assert.Regexp(t, "^problem.*TEMPORAL_ADDRESS", checks["temporal"])
	assert.Regexp(t, "^warning", checks["model"], "only the workers need a model")

	// Another machine's local host stands in for the cluster and its worker.
	cluster := newMachine(t)
	cluster.ok("run", "--model", cluster.script("replies: [{text: Up.}]"), "start")
	settings, err := cluster.command("sh", "-c", cluster.ok("env")+"\nenv | grep ^TEMPORAL_").Output()
	require.NoError(t, err)
	m.setenv(append(strings.Split(strings.TrimSpace(string(settings)), "\n"), "BELAY_DATABASE_URL="+storetest.StartPostgres(t).Database(t))...)
	checks = m.examine(0)
	for _, name := range []string{"store", "temporal", "workers"} {
		assert.Regexp(t, "^ok", checks[name])
	}
	assert.Regexp(t, "^warning.*fsync", checks["commits"])
	assert.Regexp(t, "^warning.*an earlier release, or another database", checks["deploy"])
	assert.Regexp(t, "^ok", checks["runs"])
	m.setenv("TEMPORAL_NAMESPACE=absent")
	assert.Regexp(t, `^problem: .* has no namespace "absent"`, m.examine(1)["temporal"])
}
