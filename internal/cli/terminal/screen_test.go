package terminal

import (
	"bufio"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALinePrintedAsTheKeyboardOpensReturnsTheCursor(t *testing.T) {
	t.Setenv("TERM", "xterm")
	master, slave, err := pty.Open()
	require.NoError(t, err)
	defer master.Close()
	defer slave.Close()

	a := New(slave, nil, slave)
	defer a.Listen()()
	require.NotNil(t, a.Keyboard)
	a.Screen.Print("first")
	line, err := bufio.NewReader(master).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "first\r\n")
}
