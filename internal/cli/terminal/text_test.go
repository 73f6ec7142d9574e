package terminal

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

func TestControlSequencesAreStrippedWhereverAStreamIsCut(t *testing.T) {
	for text, want := range map[string]string{
		"a\x1b[1;31mb\x1b[0m":              "ab",
		"a\x1b]52;c;c2VjcmV0\ab":           "ab",
		"a\x1b]8;;http://x\x1b\\b":         "ab",
		"a\x1bPq#0\x1b\\b\x1b(Bc\x1bcd":    "abcd",
		"a\u009b2Jb\u009d0;t\u009cc":       "abc",
		"a\x1b]0;never closed\nnext line":  "a\nnext line",
		"safe\r\b\x00\x7f\u2028rm":         "saferm",
		"a\u202eb\u2066c\u200fd\U000E0041": "abcd",
		"tab\tå 漢 👩\u200d🔬 [31m\r\nnext\n": "tab\tå 漢 👩\u200d🔬 [31m\nnext\n",
	} {
		for cut := range text {
			var s Stripper
			assert.Equal(t, want, s.Strip(text[:cut])+s.Strip(text[cut:]), "%q cut at %d", text, cut)
		}
	}
}

func TestAShellReadsPrintedCommandsAsTheirWords(t *testing.T) {
	words := []string{"plain-1/2", "", "two words", "it's", "$HOME", "`id`", "a;b", "*", "~", "x\ny"}
	output, err := exec.Command("sh", "-c", `printf '%s\0' `+ShellWords(words...)).Output()
	require.NoError(t, err)
	assert.Equal(t, append(words, ""), strings.Split(string(output), "\x00"))
}

func TestJSONCannotDriveATerminal(t *testing.T) {
	var out strings.Builder
	require.NoError(t, New(nil, &out, nil).PrintJSONLine(harness.Notice{Message: "<é>\u009b\u202e\U000E0041"}))
	assert.Equal(t, `{"message":"<é>\u009b\u202e\udb40\udc41"}`+"\n", out.String())
}
