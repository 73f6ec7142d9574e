package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/charmbracelet/x/vt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
)

func TestTheEditor(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := m.fakeModel(fakellm.ByRound(fakellm.Say("Heard.")))
	sent := func(term *terminal) string {
		term.press("\r")
		term.see("Heard.")
		return lastRequest(llm).Last().Text
	}

	m.part(t, "a message has several lines, and completes the names of files", func(t *testing.T, m *machine) {
		m.write(".gitignore", "*.log\n")
		m.write("parser.log", "")
		m.write("src/date parser.go", "")
		term := m.openTerminal()
		term.see(idle)
		term.press("one\ntwo\x1b[13;2uread @pars")
		term.see("› src/date parser.go")
		assert.NotContains(t, term.screen(), "parser.log")
		term.press("\rnow")
		assert.Contains(t, sent(term), "one\ntwo\nread @\"src/date parser.go\" now")
	})
	m.part(t, "the cursor keeps its place in wide text", func(t *testing.T, m *machine) {
		term := m.openTerminalOfSize(60, 20, m.command(binary))
		term.see(idle)
		term.press(strings.Repeat("漢", 30) + "🎉字\x1b[D\x1b[Dx")
		term.see("x🎉字")
		m.await("the cursor on the emoji", func() (placed bool) {
			term.inspect(func(e *vt.Emulator) { placed = e.CellAt(e.CursorPosition().X, e.CursorPosition().Y).Content == "🎉" })
			return placed
		})
		assert.Contains(t, sent(term), strings.Repeat("漢", 30)+"x🎉字")
	})
	m.part(t, "a paste of 1 MB is refused whole, and a smaller one arrives whole", func(t *testing.T, m *machine) {
		term, before := m.openTerminal(), len(llm.Requests())
		term.see(idle)
		term.press("see ")
		term.paste(strings.Repeat("0123456789abcde\r", 1<<16))
		term.see("> see [text 1: 65,536 lines, 1.0 MiB]")
		term.press("\r")
		term.see("the limit is 64 KiB")
		assert.Len(t, llm.Requests(), before)

		code := strings.Repeat("\tcall()\n", 3000)
		term.press("\x7f")
		term.paste(code + "\x03\x1b[2Jend")
		assert.Contains(t, sent(term), "see "+code+"end")
	})
	m.part(t, "Ctrl-G opens the external editor", func(t *testing.T, m *machine) {
		editor := filepath.Join(t.TempDir(), "editor")
		require.NoError(t, os.WriteFile(editor, []byte(`printf ' and %s\r\nmore\r\n' "$1" >>"$2"`), 0o600))
		m.setenv("EDITOR=sh " + editor + " flag")
		term := m.openTerminal()
		term.see(idle)
		term.press("draft\x07")
		term.see("> draft and flag\n  more")
		assert.Contains(t, sent(term), "draft and flag\nmore")
	})
}
