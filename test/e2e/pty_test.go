package e2e

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

const terminalWidth = 100

// terminal is a program on a pseudo-terminal of its own.
type terminal struct {
	*process
	master *os.File
	output transcript
	closed chan struct{}
}

func (m *machine) openTerminal(args ...string) *terminal { return m.openTerminalWith(binary, args...) }

func (m *machine) openTerminalWith(program string, args ...string) *terminal {
	blocking, slave, err := pty.Open()
	require.NoError(m.t, err)
	defer slave.Close()
	defer blocking.Close()
	require.NoError(m.t, pty.Setsize(blocking, &pty.Winsize{Cols: terminalWidth, Rows: 40}))
	// Only a file that does not block can be closed while it is being read.
	syscall.ForkLock.RLock()
	fd, err := syscall.Dup(int(blocking.Fd()))
	syscall.CloseOnExec(fd)
	syscall.ForkLock.RUnlock()
	require.NoError(m.t, err)
	require.NoError(m.t, syscall.SetNonblock(fd, true))

	cmd := m.command(program, args...)
	cmd.Env = append([]string{"TERM=xterm"}, cmd.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	term := &terminal{process: m.launch(cmd), master: os.NewFile(uintptr(fd), "pty"), closed: make(chan struct{})}
	go func() {
		_, _ = io.Copy(&term.output, term.master) // until either side closes
		close(term.closed)
	}()
	m.t.Cleanup(func() {
		_ = term.master.Close() // The test may have.
		if m.t.Failed() {
			m.t.Logf("the screen:\n%s", term.screen())
		}
	})
	return term
}

func (t *terminal) press(keys string) {
	_, err := t.master.WriteString(keys)
	require.NoError(t.m.t, err)
}

// see waits until a text is on the screen.
func (t *terminal) see(text string) {
	t.m.t.Helper()
	t.m.await(fmt.Sprintf("%q on the screen", text), func() bool {
		select {
		case <-t.closed:
			require.Contains(t.m.t, t.screen(), text)
		default:
		}
		return strings.Contains(t.screen(), text)
	})
}

// exits requires an exit status, and returns what is left on the screen.
func (t *terminal) exits(code int) string {
	t.m.t.Helper()
	t.wait().exits(code)
	<-t.closed
	return t.screen()
}

var terminalToken = regexp.MustCompile(`(?s)\x1b\[\??([\d;]*)([A-Za-z])|\x1b[78]|.`)

// screen returns what a person would see, scrollback included.
func (t *terminal) screen() string {
	var (
		rows  [][]rune
		x, y  int
		saved [2]int
	)
	for _, token := range terminalToken.FindAllStringSubmatch(t.output.String(), -1) {
		for len(rows) <= y+1 {
			rows = append(rows, nil)
		}
		n, _ := strconv.Atoi(token[1])
		switch n = max(n, 1); {
		case token[2] == "A":
			y = max(0, y-n)
		case token[2] == "B":
			y += n
		case token[2] == "C":
			x += n
		case token[2] == "D":
			x = max(0, x-n)
		case token[2] == "J":
			rows = rows[:y+1]
			fallthrough
		case token[2] == "K":
			rows[y] = rows[y][:min(x, len(rows[y]))]
		case token[2] != "":
		case token[0] == "\x1b7":
			saved = [2]int{x, y}
		case token[0] == "\x1b8":
			x, y = saved[0], saved[1]
		case token[0] == "\r":
			x = 0
		case token[0] == "\n":
			y++
		default:
			if x == terminalWidth {
				x, y = 0, y+1
			}
			rows[y] = append(rows[y], slices.Repeat([]rune(" "), max(0, x+1-len(rows[y])))...)
			rows[y][x] = []rune(token[0])[0]
			x++
		}
	}
	var b strings.Builder
	for _, row := range rows {
		b.WriteString(strings.TrimRight(string(row), " ") + "\n")
	}
	return strings.TrimSpace(b.String())
}
