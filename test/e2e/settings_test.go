package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/testkit/fakellm"
)

func TestARunThatGoesOnFromAnotherKeepsItsSettingsAndSaysSo(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		if command, ok := strings.CutPrefix(req.Last().Text, "Run: "); ok {
			return callShell(command)
		}
		return fakellm.Say("Done.")
	})
	careful := m.write("careful.yaml", "{id: careful, extends: coder, policy: [{command: rm, action: deny}]}")
	m.ok("run", "--id", "first", "--harness", careful, "--approve", "all", "--sandbox", "off", "--verify", "echo checked >> log",
		"--max-model-calls", "7", "Hello.")

	next := m.run("run", "--continue", "--id", "next", "Run: touch made").exits(0).stderr
	assert.Contains(t, next, "--approve all")
	assert.Contains(t, next, "sandbox: off")
	assert.Equal(t, "checked\nchecked\n", m.read("log"))
	assert.Equal(t, new(7), m.info("next").Budget.ModelCalls.Limit)
	assert.Contains(t, m.run("run", "--continue", "Run: rm made").exits(0).stderr, "● shell rm made\n  ✗ The call was denied")
	assert.Contains(t, m.run("run", "--continue", "--approve", "none", "Run: touch other").exits(0).stderr, "denied")

	assert.Contains(t, m.run("continue", "next", "More.").exits(0).stderr, "sandbox: off")
	assert.Contains(t, m.run("fork", "next", "--id", "online", "--at", "1", "--sandbox", "best-effort", "--allow-network", "More.").exits(0).stderr, "granted the network")
	assert.Contains(t, m.run("fork", "online", "--at", "1", "--allow-network=false").exits(2).stderr, "keeps --allow-network")
	assert.Contains(t, m.run("continue", "online", "--allow-network=false", "More.").exits(2).stderr, "keeps --allow-network")
}

func TestARunFromAShellWithNoKeyUsesTheHostsKey(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(byTask(map[string][]fakellm.Reply{"wait": {callShell("touch made")}}))
	m.ok("run", "task")
	pid := m.hostPID()

	m.env = slices.DeleteFunc(m.env, func(setting string) bool { return strings.HasPrefix(setting, "OPENAI_API_KEY=") })
	m.ok("run", "--id", "waiting", "--detach", "wait")
	m.awaitRequest("waiting")

	m.setenv("PATH=" + os.Getenv("PATH") + ":" + t.TempDir())
	m.ok("run", "task")
	assert.Equal(t, pid, m.hostPID(), "another environment needs no other host")
}
