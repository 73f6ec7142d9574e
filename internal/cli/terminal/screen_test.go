package terminal

import (
	"bufio"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatWasTypedBeforeAQuestionDoesNotAnswerIt(t *testing.T) {
	master, slave, err := pty.Open()
	require.NoError(t, err)
	defer master.Close()
	defer slave.Close()
	screen := bufio.NewReader(master)
	_, err = master.WriteString("y\ny!")
	require.NoError(t, err)
	_, err = screen.ReadString('!') // The echo shows that the terminal has the keys.
	require.NoError(t, err)

	go func() {
		_, _ = screen.ReadString('?')
		_, _ = master.WriteString("No\n")
	}()
	answer, err := New(slave, nil, slave).Ask(t.Context(), "Go on?")
	require.NoError(t, err)
	assert.Equal(t, "no", answer)
}

func TestRedirectLeavesAPipedAnswerAlone(t *testing.T) {
	var stdout, stderr, drawn strings.Builder
	term := New(nil, &stdout, &stderr)
	restore := term.Redirect(&drawn)
	term.Screen.Print("during")
	require.NoError(t, term.PrintText("answer"))
	restore()
	term.Screen.Print("after")
	assert.Equal(t, []string{"answer\n", "during\n", "after\n"}, []string{stdout.String(), drawn.String(), stderr.String()})
}
