package cli

import (
	"bufio"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

func TestALinePrintedAsTheKeyboardOpensReturnsTheCursor(t *testing.T) {
	t.Setenv("TERM", "xterm")
	master, slave, err := pty.Open()
	require.NoError(t, err)
	defer master.Close()
	defer slave.Close()

	a := &app{stdin: slave, screen: newScreen(slave)}
	defer a.listen()()
	require.NotNil(t, a.keyboard)
	a.screen.print("first")
	line, err := bufio.NewReader(master).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "first\r\n")
}

func TestAModelsErrorIsToldOnceHoweverOftenItIsTried(t *testing.T) {
	var out strings.Builder
	v := &view{screen: newScreen(&out), run: new(belay.Run)}
	for _, retry := range []harness.ModelRetry{
		{Error: "refused", Kind: model.Unreachable}, {Error: "refused", Kind: model.Unreachable}, {Error: "refused", Kind: model.Unreachable},
		{Error: "overloaded", Kind: model.Transient}, {Error: "overloaded", Kind: model.Transient, Final: true},
	} {
		retry.CallID = "call"
		v.modelRetrying(harness.Event{}, retry)
	}
	assert.Equal(t, "Trying the model again: it cannot be reached.\nTrying the model again: refused\nTrying the model again.\n"+
		"Trying the model again: overloaded\n", out.String())
}
