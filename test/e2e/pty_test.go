package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal is a program on a pseudo-terminal of its own, with an emulator on the other side.
type terminal struct {
	*process
	master *os.File
	// settings are the pseudo-terminal's own settings from before the program started.
	settings *term.State
	output   transcript
	closed   chan struct{}

	mu       sync.Mutex
	emulator *vt.Emulator
	bells    int
	// takesPastes is set while the program has bracketed paste turned on.
	takesPastes bool
}

func (m *machine) openTerminal(args ...string) *terminal { return m.openTerminalWith(binary, args...) }

func (m *machine) openTerminalWith(program string, args ...string) *terminal {
	return m.openTerminalOfSize(100, 40, m.command(program, args...))
}

// openTerminalOfSize gives the terminal to each of the command's streams that is not set.
func (m *machine) openTerminalOfSize(width, height int, cmd *exec.Cmd) *terminal {
	blocking, slave, err := pty.Open()
	require.NoError(m.t, err)
	defer slave.Close()
	defer blocking.Close()
	require.NoError(m.t, pty.Setsize(blocking, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)}))
	// Only a file that does not block can be closed while it is being read.
	syscall.ForkLock.RLock()
	fd, err := syscall.Dup(int(blocking.Fd()))
	syscall.CloseOnExec(fd)
	syscall.ForkLock.RUnlock()
	require.NoError(m.t, err)
	require.NoError(m.t, syscall.SetNonblock(fd, true))

	t := &terminal{master: os.NewFile(uintptr(fd), "pty"), closed: make(chan struct{}), emulator: vt.NewEmulator(width, height)}
	t.settings = t.currentSettings()
	t.emulator.SetCallbacks(vt.Callbacks{
		Bell:        func() { t.bells++ },
		EnableMode:  func(mode ansi.Mode) { t.takesPastes = t.takesPastes || mode == ansi.ModeBracketedPaste },
		DisableMode: func(mode ansi.Mode) { t.takesPastes = t.takesPastes && mode != ansi.ModeBracketedPaste },
	})
	cmd.Env = append([]string{"TERM=xterm"}, cmd.Env...)
	if cmd.Stdin == nil {
		cmd.Stdin = slave
	}
	if cmd.Stdout == nil {
		cmd.Stdout = slave
	}
	cmd.Stderr, cmd.SysProcAttr = slave, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2}
	t.process = m.launch(cmd)

	go func() {
		_, _ = io.Copy(t.master, t.emulator) // The emulator answers the program's queries.
		_, _ = io.Copy(io.Discard, t.emulator)
	}()
	go func() {
		_, _ = io.Copy(io.MultiWriter(&t.output, t), t.master) // until either side closes
		_ = t.emulator.InputPipe().(io.Closer).Close()
		close(t.closed)
	}()
	m.t.Cleanup(func() {
		_ = t.master.Close() // The test may have.
		if m.t.Failed() {
			m.t.Logf("the screen:\n%s", t.screen())
		}
	})
	return t
}

// Write gives the emulator the program's output.
func (t *terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.emulator.Write(p)
}

// currentSettings returns nil if the test has closed the terminal.
func (t *terminal) currentSettings() (state *term.State) {
	if raw, err := t.master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { state, _ = term.GetState(int(fd)) })
	}
	return state
}

func (t *terminal) press(keys string) {
	_, err := t.master.WriteString(keys)
	require.NoError(t.m.t, err)
}

func (t *terminal) paste(text string) {
	t.press(ansi.BracketedPasteStart + text + ansi.BracketedPasteEnd)
}

// enter types a line, once the conversation waits for one.
func (t *terminal) enter(line string) {
	t.m.t.Helper()
	t.see(idle)
	t.press(line)
	t.see("> " + strings.TrimSpace(line))
	t.press("\r")
}

// idle is what the editor shows while a conversation waits for a message.
const idle = "> Type a task"

func (t *terminal) resize(width, height int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.emulator.Resize(width, height)
	raw, err := t.master.SyscallConn()
	require.NoError(t.m.t, err)
	require.NoError(t.m.t, raw.Control(func(fd uintptr) {
		require.NoError(t.m.t, unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(width), Row: uint16(height)}))
	}))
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

// exits requires an exit status, and that the terminal is as the program found it. It returns what
// is left on the screen.
func (t *terminal) exits(code int) string {
	t.m.t.Helper()
	t.wait().exits(code)
	<-t.closed
	if settings := t.currentSettings(); settings != nil {
		assert.Equal(t.m.t, t.settings, settings, "the terminal's settings")
		assert.False(t.m.t, t.emulator.CursorHidden(), "the cursor is hidden")
		assert.False(t.m.t, t.takesPastes, "bracketed paste is on")
		assert.NotContains(t.m.t, t.screen(), "> Type", "the editor is still on the screen")
	}
	return t.screen()
}

// screen returns what a person would see, scrollback included.
func (t *terminal) screen() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var rows []string
	for _, line := range t.emulator.Scrollback().Lines() {
		rows = append(rows, line.String())
	}
	rows = append(rows, strings.Split(t.emulator.String(), "\n")...)
	for i, row := range rows {
		rows[i] = strings.TrimRight(row, " ")
	}
	return strings.TrimSpace(strings.Join(rows, "\n"))
}

// inspect calls f with the emulator, which does not change meanwhile.
func (t *terminal) inspect(f func(*vt.Emulator)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f(t.emulator)
}

func (t *terminal) bellsRung() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bells
}
