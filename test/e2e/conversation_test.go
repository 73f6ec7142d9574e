package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
)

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
	term.see(idle)
	term.paste("a pasted\rtask")
	term.press("\r")
	term.see("Allow?")
	assert.Contains(t, lastRequest(llm).Last().Text, "a pasted\ntask")
	term.press("a\r")
	term.see("  waiting")
	term.press("mind the gap\r")
	term.see("queued: mind the gap")
	m.write("go", "")
	term.see("> mind the gap\n\nFirst answer.\n\nChanged 2 files")
	assert.NotContains(t, term.screen(), "queued")
	assert.Contains(t, lastRequest(llm).Last().Text, "mind the gap")

	term.enter("once more")
	term.see("Second answer.\n\nChanged 1 file")
	assert.Equal(t, "x\nx\n", m.read("log"))
	assert.Equal(t, 1, strings.Count(term.screen(), "Approval needed"))

	// Esc ends the turn. What the model has not read goes back to the editor.
	term.enter("something else")
	term.see("Allow?")
	term.press("unread\r")
	term.see("queued: unread")
	term.press("\x1b")
	term.see("\ncancelled")
	term.see("> unread\n  openai/fake · approve ask · context")
	term.press("\x03")
	term.see(idle)
	term.press("\x04")
	assert.Contains(t, term.exits(0), "To reopen this session")

	term, other := m.openTerminal("--continue"), m.openTerminal("--continue")
	term.see("First answer.")
	term.see("> something else")
	other.see(idle)
	term.enter("where were we")
	term.see("Third answer.\n\ncompleted")
	assert.Contains(t, string(lastRequest(llm).Body), "mind the gap")
	other.see("> where were we\n\nThird answer.")

	other.see(idle)
	other.press("\x1b[A\x1b[A")
	other.see("> once more\n  openai/fake")
	term.press("\x03\x03")
	term.exits(0)
}

func TestTheFirstRunLeadsToAModel(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.Say("Welcome.")))
	m.setenv(slices.DeleteFunc(llm.Env(), func(setting string) bool { return !strings.HasPrefix(setting, "ANTHROPIC_BASE_URL=") })...)

	term := m.openTerminal()
	term.see("Type a number")
	term.press("\r")
	assert.Contains(t, term.exits(2), "no model is set")

	term = m.openTerminal("run", "--id", "first", "hello")
	term.see("1. Anthropic")
	term.see("Type a number")
	term.press("1\r")
	term.see("API key for Anthropic:")
	term.press(fakellm.Key + "\r")
	assert.NotContains(t, term.exits(0), fakellm.Key)
	assert.Equal(t, harness.Completed, m.info("first").Status)
}
