package cli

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
			var s stripper
			assert.Equal(t, want, s.strip(text[:cut])+s.strip(text[cut:]), "%q cut at %d", text, cut)
		}
	}
}

func TestAnApprovalSpellsOutWhatIsHidden(t *testing.T) {
	rows := newScreen(nil).describeRequest(harness.Request{
		Kind: harness.ApprovalRequest, Tool: "shell", Summary: "ls\nAllow?",
		Detail: "ls\r\x1b[2K\u202e\u200b\u00a0\u3164\ufe0f\xff é\nrm -r x",
	})
	assert.Equal(t, []string{
		`? Approval needed: shell ls\nAllow?`,
		`│ ls\r\x1b[2K\u202e\u200b\u00a0\u3164\ufe0f\xff é`,
		`│ rm -r x`,
	}, rows)
}

func TestOnlyAWholeWordAnswersAnApproval(t *testing.T) {
	request := harness.Request{Kind: harness.ApprovalRequest, Scope: "shell: ls"}
	for _, line := range []string{"y", "YES", "a", "n", "No, use make"} {
		assert.NotNil(t, parseAnswer(request, line), line)
	}
	for _, line := range []string{"", "yes but", "a thought", "now run it", "yy"} {
		assert.Nil(t, parseAnswer(request, line), line)
	}
}

func TestAShellReadsPrintedCommandsAsTheirWords(t *testing.T) {
	words := []string{"plain-1/2", "", "two words", "it's", "$HOME", "`id`", "a;b", "*", "~", "x\ny"}
	output, err := exec.Command("sh", "-c", `printf '%s\0' `+shellWords(words...)).Output()
	require.NoError(t, err)
	assert.Equal(t, append(words, ""), strings.Split(string(output), "\x00"))
}
