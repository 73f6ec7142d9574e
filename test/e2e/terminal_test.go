package e2e

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
)

func TestRunsOnATerminal(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	var stumbled atomic.Bool
	cut := make(chan struct{})
	others := byTask(map[string][]fakellm.Reply{
		"append":  {callShell("echo x >> log"), fakellm.Say("Appended.")},
		"rename":  {fakellm.CallTool("edit_file", `{"path":"a.txt","old_text":"old","new_text":"new\u202e\u001b[8m"}`), fakellm.Say("Edited.")},
		"linger":  {callShell("echo sta''rted; until [ -e go ]; do sleep 0.1; done"), fakellm.Say("Lingered.")},
		"inquire": {fakellm.CallTool("request_input", `{"question":"Which colour?","choices":["red","blue"]}`), fakellm.Say("Noted.")},
	})
	llm := m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		if strings.Contains(req.Last().Text, "stumble") && stumbled.CompareAndSwap(false, true) {
			return fakellm.Reply{Text: []string{"A false\x1b]0;", "title\a start"}, Stall: cut, Cut: true}
		}
		return others(req)
	})

	m.part(t, "text streams, and a retry takes it back", func(t *testing.T, m *machine) {
		term := m.openTerminal("run", "stumble")
		term.see("A false start")
		close(cut)
		screen := term.exits(0)
		assert.NotContains(t, screen, "false start")
		assert.NotContains(t, screen, "Ctrl-C")
		assert.Equal(t, 1, strings.Count(screen, "All done."))
		assert.Regexp(t, `All done.\ncompleted · .* tokens .*s$`, screen)
	})
	m.part(t, "an approval shows the diff with what is hidden in it", func(t *testing.T, m *machine) {
		m.write("a.txt", "old\n")
		term := m.openTerminal("run", "rename")
		term.see("Allow?")
		assert.Contains(t, term.screen(), "│ -old\n│ +new\\u202e\\x1b[8m\n")
		term.press("\ryes, but first a thought\r")
		term.see("> yes, but first a thought\nAllow?")
		assert.Equal(t, "old\n", m.read("a.txt"))
		term.press("y\r")
		assert.NotContains(t, term.exits(0), "Allow?")
		assert.Contains(t, m.read("a.txt"), "new")
	})
	m.part(t, "a denial carries its reason", func(t *testing.T, m *machine) {
		term := m.openTerminal("run", "append")
		term.see("Allow?")
		term.press("no, leave the log alone\r")
		term.exits(0)
		assert.Contains(t, lastRequest(llm).Last().Text, "leave the log alone")
		assert.Empty(t, m.read("log"))
	})
	m.part(t, "a prompt goes away if someone else answers", func(t *testing.T, m *machine) {
		term := m.openTerminal("run", "--id", "elsewhere", "linger")
		term.see("Allow?")
		m.ok("approve", "elsewhere")
		term.see("  started")
		assert.NotContains(t, term.screen(), "Allow?")
		term.press("\x03")
		term.exits(130)
		assert.Equal(t, harness.Cancelled, m.info("elsewhere").Status)
	})
	m.part(t, "closing the terminal leaves the run going", func(t *testing.T, m *machine) {
		term := m.openTerminal("run", "--id", "left", "--approve", "all", "linger")
		term.see("  started")
		require.NoError(t, term.master.Close())
		term.exits(129)
		m.write("go", "")
		assert.Equal(t, "Lingered.", m.ok("attach", "left"))
	})
	m.part(t, "a choice can be given by its number, on a dumb terminal too", func(t *testing.T, m *machine) {
		m.setenv("TERM=dumb")
		term := m.openTerminal("run", "inquire")
		term.see("2. blue")
		term.press("2\r")
		term.exits(0)
		assert.Contains(t, lastRequest(llm).Last().Text, "blue")
		assert.NotContains(t, term.output.String(), "\x1b")
	})
}

func TestAConversation(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	const work = "echo x >> log; echo wai''ting; until [ -e go ]; do sleep 0.1; done"
	llm := m.fakeModel(fakellm.ByRound(
		callShell(work), fakellm.Say("First answer."),
		callShell(work), fakellm.Say("Second answer."),
		callShell("sleep 600"), fakellm.Say("Third answer."),
	))

	term := m.openTerminal()
	term.see("Type a task")
	term.press("\x1b[200~a pasted\rtask\x1b[201~\r")
	term.see("Allow?")
	assert.Contains(t, lastRequest(llm).Last().Text, "a pasted\ntask")
	term.press("a\r")
	term.see("  waiting")
	term.press("mind the gap\r")
	m.await("the steering's receipt", func() bool { return strings.Contains(term.screen(), "> mind the gap\n") })
	m.write("go", "")
	term.see("First answer.\nChanged 2 files")
	term.see("\ncompleted")
	assert.Contains(t, lastRequest(llm).Last().Text, "mind the gap")

	term.press("once more\r")
	term.see("Second answer.\nChanged 1 file")
	assert.Equal(t, "x\nx\n", m.read("log"))
	assert.Equal(t, 1, strings.Count(term.screen(), "Approval needed"))

	term.press("something else\r")
	term.see("Allow?")
	term.press("\x03")
	term.see("\ncancelled")
	term.see("Type a task")
	term.press("\x04")
	term.exits(0)

	term = m.openTerminal("--continue")
	term.see("> something else")
	term.see("Type a task")
	term.press("where were we\r")
	term.see("Third answer.\ncompleted")
	assert.Contains(t, string(lastRequest(llm).Body), "mind the gap")
	term.press("\x04")
	term.exits(0)
}
