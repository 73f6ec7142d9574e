package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
)

func TestRunsOnATerminal(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	var stumbled atomic.Bool
	cut, hesitation := make(chan struct{}), make(chan struct{})
	others := byTask(map[string][]fakellm.Reply{
		"append":   {callShell("echo x >> log"), fakellm.Say("Appended.")},
		"rename":   {fakellm.CallTool("edit_file", `{"path":"a.txt","old_text":"old","new_text":"new\u202e\u001b[8m"}`), fakellm.Say("Edited.")},
		"linger":   {callShell("echo sta''rted; until [ -e go ]; do sleep 0.1; done"), fakellm.Say("Lingered.")},
		"format":   {callShell("echo x >> log"), fakellm.Say("This is **bold**.")},
		"hesitate": {{Text: []string{"Let me see."}, Stall: hesitation, Calls: callShell("echo x >> log").Calls}},
		"inquire":  {fakellm.CallTool("request_input", `{"question":"Which colour?","choices":["red","blue"]}`), fakellm.Say("Noted.")},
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
		assert.Regexp(t, `All done.\n\ncompleted · .* tokens .*s$`, screen)
	})
	m.part(t, "an approval shows the diff with what is hidden in it", func(t *testing.T, m *machine) {
		m.write("a.txt", "old\n")
		term := m.openTerminal("run", "rename")
		term.see("Allow?")
		assert.Contains(t, term.screen(), "│ -old\n│ +new\\u202e\\x1b[8m\n")
		term.press("\ryes, but first a thought\r")
		term.see("queued: yes, but first a thought\nAllow?")
		assert.Equal(t, 1, term.bellsRung())
		assert.Equal(t, "old\n", m.read("a.txt"))
		term.press("y\r")
		assert.NotContains(t, term.exits(0), "Allow?")
		assert.Contains(t, m.read("a.txt"), "new")
	})
	m.part(t, "a denial carries its reason", func(t *testing.T, m *machine) {
		term := m.openTerminal("run", "append")
		term.see("Allow?")
		term.press("\x1b[A\r")
		term.see("> no")
		term.press("leave the log alone\r")
		term.exits(0)
		assert.Contains(t, lastRequest(llm).Last().Text, "leave the log alone")
		assert.Empty(t, m.read("log"))
	})
	m.part(t, "what was typed or pasted before an approval cannot answer it", func(t *testing.T, m *machine) {
		term := m.openTerminal("run", "--id", "early", "hesitate")
		term.see("Let me see")
		term.press("y")
		term.see("> y")
		close(hesitation)
		term.see("Allow?")
		term.press("\r")
		term.see("queued: y\nAllow?")
		term.paste("\ny\ny\n")
		term.see("  y\n  y")
		assert.Len(t, m.info("early").Pending, 1)
		term.press("\x03")
		assert.Contains(t, term.exits(130), `the run ended before it read "y y"`)
		assert.Empty(t, m.read("log"))
	})
	m.part(t, "two terminals follow one run, and either can answer", func(t *testing.T, m *machine) {
		first := m.openTerminal("run", "--id", "shared", "append")
		first.see("Allow?")
		second := m.openTerminal("attach", "shared")
		second.see("> append")
		second.see("Allow?")
		second.press("y\r")
		assert.Contains(t, first.exits(0), "Appended.")
		assert.Contains(t, second.exits(0), "Appended.")
		assert.Equal(t, "x\n", m.read("log"))
	})
	m.part(t, "the answer goes to a pipe as it is, and a task can come from one", func(t *testing.T, m *machine) {
		var answer transcript
		cmd := m.command(binary, "run", "--id", "piped", "-")
		cmd.Stdin, cmd.Stdout = strings.NewReader("format"), &answer
		term := m.openTerminalOfSize(100, 40, cmd)
		term.see("approve piped")
		m.ok("approve", "piped")
		assert.NotContains(t, term.exits(0), "bold")
		assert.Equal(t, "This is **bold**.\n", answer.String())
	})
	m.part(t, "NO_COLOR leaves out every style", func(t *testing.T, m *machine) {
		m.setenv("NO_COLOR=1")
		term := m.openTerminal("run", "format")
		term.see("Allow?")
		term.press("y\r")
		assert.Contains(t, term.exits(0), "This is bold.")
		assert.NotRegexp(t, `\x1b\[[\d;]*[1-9][\d;]*m`, term.output.String())
	})
	m.part(t, "every way to leave restores the terminal", func(t *testing.T, m *machine) {
		for i, leave := range []struct {
			how    func(*terminal)
			code   int
			status harness.Status
		}{
			{func(term *terminal) { term.press("/detach\r") }, 0, harness.AwaitingInput},
			{func(term *terminal) { term.press("/quit\r") }, 130, harness.Cancelled},
			{func(term *terminal) { _ = term.cmd.Process.Signal(syscall.SIGINT) }, 130, harness.Cancelled},
			{func(term *terminal) { _ = term.cmd.Process.Signal(syscall.SIGTERM) }, 143, harness.AwaitingInput},
			{func(term *terminal) { _ = term.cmd.Process.Signal(syscall.SIGHUP) }, 129, harness.AwaitingInput},
		} {
			id := fmt.Sprint("leaving", i)
			term := m.openTerminal("run", "--id", id, "append")
			term.see("Allow?")
			leave.how(term)
			assert.Equal(t, leave.status != harness.Cancelled, strings.Contains(term.exits(leave.code), "The run goes on."), id)
			assert.Equal(t, leave.status, m.info(id).Status, id)
		}
	})
	m.part(t, "Ctrl-Z gives the terminal to the shell until fg", func(t *testing.T, m *machine) {
		m.setenv("PS1=shell$ ")
		term := m.openTerminalWith(testenv.Program(t, "bash"), "--norc", "--noediting", "-i")
		term.press(binary + " run append\r")
		term.see("Allow?")
		term.press("\x1a")
		term.see("Stopped")
		assert.NotContains(t, term.screen(), "Allow?")
		term.press("fg; exit\r")
		term.see("Allow?")
		term.press("y\r")
		assert.Contains(t, term.exits(0), "Appended.")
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
