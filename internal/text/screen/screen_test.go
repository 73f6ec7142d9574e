package screen

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRenderShowsWhatATerminalWould(t *testing.T) {
	for output, want := range map[string]string{
		"plain\ttext\n":                          "plain\ttext\n",
		"a\r\nb\r\n":                             "a\nb\n",
		"\x1b[1;31merror:\x1b[0m é\x1b(B\n":      "error: é\n",
		"10%\r\x1b[K20%\r\x1b[2K\x1b[1Gdone\n":   "done\n",
		"long line\rshort\n":                     "shortline\n",
		"wait |\b/\b-\bok\a":                     "wait ok",
		"a 1\nb 1\n\x1b[2Aa 2\nb 2\nend\n":       "a 2\nb 2\nend\n",
		"keep\none\ntwo\n\x1b[2F\x1b[Jthree\n":   "keep\nthree\n",
		"\x1b]8;;http://x\x1b\\link\x1b]8;;\a\n": "link\n",
		"error\n\x1b[2J\x1b[Hcleared\n":          "error\ncleared\n",
		"\x1b]0;unfinished title\nnext\x1b":      "\nnext",
	} {
		assert.Equal(t, want, Render(output), "%q", output)
	}
}

func FuzzRenderLeavesNoEscapeAndStaysSmall(f *testing.F) {
	f.Add("a\x1b[65535Cb\x1b[99A\x1b[99B\x1b[0Jc")
	f.Fuzz(func(t *testing.T, output string) {
		shown := Render(output)
		assert.False(t, strings.ContainsAny(shown, "\x1b\r\b"))
		assert.LessOrEqual(t, len(shown), maxJump*(len(output)+1))
	})
}
