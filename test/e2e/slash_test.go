package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

func TestSlashCommands(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		switch last := req.Last(); {
		case len(req.Tools) == 0:
			return fakellm.Say("The summary.")
		case last.Role == model.User && strings.Contains(last.Text, "write it"):
			return fakellm.CallTool("write_file", `{"path":"a.txt","content":"new\n"}`)
		}
		return fakellm.Say(fmt.Sprintf("Reply %d of %s.", req.Round+1, req.Model))
	})
	sent := func() string { return string(lastRequest(llm).Body) }

	m.part(t, "an unknown one is never sent, and a skill is one", func(t *testing.T, m *machine) {
		m.write(".agents/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy the code\n---\nBe tidy.\n")
		term, before := m.openTerminal(), len(llm.Requests())
		term.enter("/hepl")
		term.see(`"/help"?`)
		term.enter("/help")
		term.see("/tidy [TEXT]")
		assert.Len(t, llm.Requests(), before)

		term.see(idle)
		term.press("/ti")
		term.see("› /tidy  Tidy the code")
		term.press("\tthe parser\r")
		term.see("Reply 1")
		assert.Contains(t, lastRequest(llm).Last().Text, "Read the skill \"tidy\", and follow it.\n\nthe parser")
		term.enter("/etc/hosts is what?")
		term.see("Reply 2")
		term.enter("/quit")
		term.exits(0)
	})
	m.part(t, "settings, changes and cost", func(t *testing.T, m *machine) {
		m.write("a.txt", "old\n")
		term := m.openTerminal()
		term.enter("/model nobody/x")
		term.see("unknown provider")
		term.enter("/model anthropic/claude-sonnet-5")
		term.enter("/approve")
		term.see("› ask")
		term.press("\x1b[B\r")
		term.see("anthropic/claude-sonnet-5 · approve edits")

		term.enter("write it")
		term.see("● write_file a.txt\n  @@ -1 +1 @@\n  -old\n  +new\n\nReply 2 of claude-sonnet-5.")
		term.see("% · $0.0")
		term.enter("/cost")
		term.see("So far: 1 run · 2 model calls")
		term.enter("/diff")
		term.see("+++ b/a.txt")
		term.enter("/undo")
		term.see("Reverted 1 file.")
		assert.Equal(t, "old\n", m.read("a.txt"))
		term.enter("/undo")
		term.see("Nothing is left to undo")
	})
	m.part(t, "sessions", func(t *testing.T, m *machine) {
		term := m.openTerminal()
		term.enter("about apples")
		term.see("Reply 1")
		term.enter("/fork")
		term.enter("about pears")
		term.see("Reply 2")
		assert.Contains(t, sent(), "about apples")

		term.enter("/new")
		term.enter("about plums")
		term.see("> about plums\n\nReply 1")
		assert.NotContains(t, sent(), "about apples")

		term.enter("/sessions")
		term.see("› about pears")
		term.press("APPL")
		term.see("› about apples")
		term.press("\r")
		m.await("the reopened session", func() bool { return strings.Count(term.screen(), "> about apples\n\nReply 1") == 2 })
		term.enter("/compact")
		term.see("Summarised 2 messages")
		term.enter("about figs")
		term.see("> about figs\n\nReply")
		assert.Contains(t, sent(), "The summary.")
		assert.NotContains(t, sent(), "Reply 1")

		var sessions []belay.Session
		m.decode(&sessions, "sessions", "--json", "--workspace", ".")
		require.Len(t, sessions, 3)
		assert.Equal(t, "about apples", sessions[0].Title)
		assert.Equal(t, 3, sessions[0].Runs)
		assert.Regexp(t, sessions[1].ID+` .* completed +1 .* about plums`, m.ok("sessions"))
		m.openTerminal("sessions", sessions[1].ID).see("> about plums\n\nReply 1")
		m.run("sessions", "none").exits(2)
	})
	m.part(t, "a dumb terminal has them too", func(t *testing.T, m *machine) {
		m.setenv("TERM=dumb")
		term := m.openTerminal()
		term.see("Type a task")
		term.press("/hepl\r/approve\r/approve edits\rwrite it\r")
		term.see("\ncompleted")
		term.press("/quit\r")
		screen := term.exits(0)
		assert.Contains(t, screen, "there is no command /hepl")
		assert.Contains(t, screen, "/approve plan")
		assert.Equal(t, "new\n", m.read("a.txt"))
		assert.NotContains(t, term.output.String(), "\x1b")
	})
}
