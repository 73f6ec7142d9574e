package launch

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/config/mcpfile"
)

func TestTheQuestionShowsAllThatAFileWouldDo(t *testing.T) {
	file, err := mcpfile.Parse(mcpfile.Name, []byte(`{
		"a": {"command": "sh", "args": ["-c", "x\u001b[2K\ny"], "cwd": "sub", "env": {"NODE_OPTIONS": "-r ./z"}},
		"b": {"url": "https://example.com/${A}", "headers": {"X": "${B}"}, "oauth": {"clientId": "c", "clientSecret": "${C}"}}}`))
	require.NoError(t, err)
	shown := strings.Join(describeMCPFile(terminal.NewScreen(nil), file, false), "\n")
	for _, want := range []string{`x\x1b[2K\ny`, "sub", "NODE_OPTIONS=-r ./z", "https://example.com/${A}", "X: ${B}", "A, B, C"} {
		assert.Contains(t, shown, want)
	}
}
