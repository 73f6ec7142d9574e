package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/testenv"
)

func TestBadInputGivesOneLineAndStartsNothing(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	for want, args := range map[string][]string{
		"unknown flag: --aprove":        {"run", "--aprove", "all", "task"},
		"nowhere does not exist":        {"run", "--workspace", "nowhere", "task"},
		"pass --model or set BELAY_MOD": {"run", "task"},
		"there is no run":               {"approve", "absent"},
	} {
		r := m.run(args...).exits(2)
		assert.Regexp(t, `^belay: .*`+want+`.*\n$`, r.stderr)
		assert.Empty(t, r.stdout)
	}
	assert.Equal(t, "[]", m.ok("list", "--json"))
	assert.NoFileExists(t, localhost.LogPath(m.home))
}

func TestAnUnreachableModelFailsTheRunAndKeepsItsTask(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	r := m.run("run", "--id", "r", "--model", "ollama/fake", "a task worth keeping").exits(1)
	assert.Regexp(t, `\nbelay: .*127\.0\.0\.1:\d+.*\n`, r.stderr)
	assert.Equal(t, 1, strings.Count(r.stderr, "OLLAMA_HOST"), "%s", r.stderr)

	llm := m.fakeModel(fakellm.ByRound(fakellm.Say("Done.")))
	assert.Equal(t, "Done.", m.ok("continue", "r"))
	assert.Contains(t, lastRequest(llm).Last().Text, "a task worth keeping")
}

func TestCommandsAtOnceStartOneHost(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	model := m.script("replies: [{text: Done.}]")
	first, second := m.start("run", "--model", model, "one"), m.start("run", "--model", model, "two")
	for _, p := range []*process{first, second} {
		assert.NotContains(t, strings.ToLower(p.wait().exits(0).stderr), "restarted")
	}
	log, err := os.ReadFile(localhost.LogPath(m.home))
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(log), "local host started"), "%s", log)
	assert.Regexp(t, `^http://127\.0\.0\.1:\d+/login\?ticket=`, m.ok("ui"))

	assert.NotContains(t, m.launch(m.command("sh", "-c", `eval "$("$0" env)" && "$0" list`, binary)).wait().exits(0).stderr, "ignored")
	m.setenv(fmt.Sprintf("TEMPORAL_ADDRESS=127.0.0.1:%d", testenv.FreePort(t)))
	assert.Contains(t, m.run("list").exits(0).stderr, "TEMPORAL_ADDRESS is ignored")
}

func TestABusyHostServesAnotherEnvironmentButNotOtherProviderSettings(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	old := m.fakeModel(fakellm.ByRound(fakellm.Reply{Text: []string{"Thinking"}, Stall: make(chan struct{})}))
	busy := m.start("run", "--id", "busy", "--json", "think")
	busy.expect("Thinking")
	pid := m.hostPID()

	m.fakeModel(fakellm.ByRound(fakellm.Say("From the new endpoint.")))
	assert.Equal(t, "From the new endpoint.", m.ok("run", "task"))

	require.NoError(t, os.WriteFile(filepath.Join(m.home, "config.yaml"), []byte(`providers: {groq: {key_from: OTHER}}`), 0o600))
	assert.Regexp(t, `^belay: .*providers.groq.*belay stop.*\n$`, m.run("run", "task").exits(1).stderr)
	assert.Regexp(t, `warning: .*providers.groq`, m.run("cancel", "busy").exits(0).stderr)
	busy.wait().exits(130)
	assert.Equal(t, pid, m.hostPID())

	var r result
	m.await("the host to be idle", func() bool { r = m.run("run", "task"); return r.code == 0 })
	assert.Contains(t, r.stderr, "Restarted the local host")
	assert.Len(t, old.Requests(), 1)
}

func TestASandboxedAgentCannotApproveItsOwnRequest(t *testing.T) {
	t.Parallel()
	if !sandbox.Probe().Complete() {
		testenv.Missing(t, "a complete sandbox")
	}
	m := newMachine(t)
	m.fakeModel(byTask(map[string][]fakellm.Reply{
		"append": {callShell("echo x >> log"), fakellm.Say("Done.")},
		"meddle": {callShell(fmt.Sprintf("%[1]s --version; BELAY_HOME=%[2]s %[1]s approve waiting", binary, m.home)), fakellm.Say("Tried.")},
	}))
	m.ok("run", "--id", "waiting", "--detach", "append")
	request := m.awaitRequest("waiting")

	confined := m.run("run", "--approve", "all", "meddle").exits(0)
	assert.Regexp(t, `(?s)belay version.*✗`, confined.stderr)
	assert.Equal(t, []harness.Request{request}, m.info("waiting").Pending)

	// The same command works with no sandbox, so it was the sandbox that stopped it.
	assert.Contains(t, m.run("run", "--approve", "all", "--sandbox", "off", "meddle").exits(0).stderr, "Approved.")
}

func TestWithADatabaseURLNoHostStarts(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.setenv("BELAY_DATABASE_URL="+storetest.StartPostgres(t).Database(t), fmt.Sprintf("TEMPORAL_ADDRESS=127.0.0.1:%d", testenv.FreePort(t)))
	assert.Equal(t, "[]", m.ok("list", "--json"))
	assert.Regexp(t, `^belay: .*Temporal.*\n$`, m.run("run", "task").exits(1).stderr)
	m.run("serve").exits(2)
	assert.NoFileExists(t, localhost.LogPath(m.home))
	assert.NoFileExists(t, filepath.Join(m.home, "belay.db"))
}

func TestARunOnAQueueWithNoWorkerSaysSo(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	p := m.start("run", "--task-queue", "nobody", "--model", m.script("replies: [{text: Done.}]"), "task")
	p.expect("waiting for a worker on the task queue nobody")
}

func TestAnsweringFromAShellWithNoKeyKeepsTheHostsKey(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(callShell("touch made"), fakellm.Say("Done.")))
	id := m.ok("run", "--detach", "task")
	m.awaitRequest(id)

	m.env = slices.DeleteFunc(m.env, func(setting string) bool { return strings.HasPrefix(setting, "OPENAI_API_KEY=") })
	m.ok("approve", id)
	assert.Equal(t, "Done.", m.ok("attach", id))
}
