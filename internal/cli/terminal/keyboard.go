package terminal

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/cancelreader"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/belay/belay/internal/suspend"
)

const (
	inputPrompt = "> "
	// The editor holds a single line, so these symbols represent pasted newlines and tabs.
	pastedNewline, pastedTab = "␤", "␉"

	ctrlC, ctrlE, ctrlU, ctrlZ = 0x03, 0x05, 0x15, 0x1a
)

// Entry is a line that the user typed. EOF is set instead if the user pressed Ctrl-D.
type Entry struct {
	Text string
	EOF  bool
}

// Keyboard reads lines from the terminal while output goes on above them.
type Keyboard struct {
	// Entries delivers the typed lines. It is closed if the terminal goes away.
	Entries chan Entry
	screen  *Screen
	signals *Signals
	fd      int
	closing chan struct{}

	// The fields below are used only if the terminal can move its cursor. screen.mu guards
	// them.
	editor  *term.Terminal
	cooked  *term.State
	keys    *bufio.Reader
	output  bytes.Buffer
	unread  []byte
	pasting bool
	recent  string // the last bytes read, kept to detect the start and end of a paste
}

// Listen opens the keyboard until stop is called. It does nothing if the keyboard is
// already open, or if no person is at a terminal.
func (t *Terminal) Listen() (stop func()) {
	stdin, _ := t.Stdin.(*os.File)
	if t.Keyboard != nil || !t.Interactive() || inBackground(stdin) {
		return func() {}
	}
	reader, err := cancelreader.NewReader(stdin)
	if err != nil {
		return func() {}
	}
	k := &Keyboard{
		Entries: make(chan Entry), closing: make(chan struct{}),
		screen: t.Screen, signals: &t.Signals, fd: int(stdin.Fd()), keys: bufio.NewReader(reader),
	}
	read := k.readPlainly
	if t.Screen.tty != nil && k.takeScreen() == nil {
		read = k.edit
	}
	go func() {
		defer close(k.Entries)
		read()
	}()
	t.Keyboard = k
	return func() {
		t.Keyboard = nil
		close(k.closing)
		if reader.Cancel() {
			for range k.Entries {
			}
		}
		_ = reader.Close() // Standard input stays open.
	}
}

// inBackground reports whether reading the terminal would suspend this process.
func inBackground(tty *os.File) bool {
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group != syscall.Getpgrp()
}

func (k *Keyboard) deliver(e Entry) {
	select {
	case k.Entries <- e:
	case <-k.closing:
	}
}

// readPlainly reads whole lines, and leaves line editing to the terminal.
func (k *Keyboard) readPlainly() {
	for {
		line, err := k.keys.ReadString('\n')
		if err != nil {
			k.deliver(Entry{EOF: true})
			return
		}
		k.deliver(Entry{Text: strings.TrimSpace(line)})
	}
}

// takeScreen enters raw mode and makes the screen write through the editor. It does both
// under one lock, because a line printed in between would not return the cursor to the
// left margin.
func (k *Keyboard) takeScreen() error {
	k.screen.mu.Lock()
	defer k.screen.mu.Unlock()
	err := k.enterRawMode()
	if err == nil {
		k.newEditor()
		k.screen.keyboard = k
	}
	return err
}

// edit runs the line editor. It holds the screen's lock except while it waits for a key or
// delivers a line, so that the cursor is always where the screen expects it.
func (k *Keyboard) edit() {
	s := k.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		k.eraseInput()
		k.leaveRawMode()
		s.keyboard = nil
	}()
	for {
		line, err := k.editor.ReadLine()
		switch {
		case errors.Is(err, io.EOF):
			k.eraseInput()
		case err != nil && !errors.Is(err, term.ErrPasteIndicator):
			return
		default:
			width, _ := s.Size()
			rows := (len(inputPrompt)+utf8.RuneCountInString(line))/width + 1
			k.output.WriteString(ansi.CursorUp(rows) + ansi.EraseScreenBelow)
		}
		k.flush()
		text := strings.NewReplacer(pastedNewline, "\n", pastedTab, "\t").Replace(line)
		s.mu.Unlock()
		k.deliver(Entry{Text: strings.TrimSpace(text), EOF: errors.Is(err, io.EOF)})
		s.mu.Lock()
	}
}

// newEditor replaces the editor with an empty one that has the same history.
func (k *Keyboard) newEditor() {
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{k, &k.output}, inputPrompt)
	if k.editor != nil {
		editor.History = k.editor.History
	}
	k.editor = editor
	k.resize()
}

func (k *Keyboard) resize() { _ = k.editor.SetSize(k.screen.Size()) } // It writes to a buffer.

// eraseInput takes the input line off the screen, and forgets what it held.
func (k *Keyboard) eraseInput() {
	k.editor.SetPrompt("")
	_, _ = k.editor.Write([]byte(ansi.SaveCursor)) // The editor writes this where its line starts.
	k.output.WriteString(ansi.RestoreCursor + ansi.EraseScreenBelow)
	k.newEditor()
}

// writeAbove writes whole lines above the input line.
func (k *Keyboard) writeAbove(text string) {
	k.resize()
	_, _ = k.editor.Write([]byte(text)) // It writes to a buffer.
	k.flush()
}

func (k *Keyboard) flush() {
	_, _ = k.output.WriteTo(k.screen.out) // A failure to print cannot be reported anywhere.
	k.output.Reset()
}

// Read gives the editor one typed character at a time, after translate has handled the
// special keys.
func (k *Keyboard) Read(p []byte) (int, error) {
	for len(k.unread) == 0 {
		k.flush()
		k.screen.mu.Unlock()
		key, _, err := k.keys.ReadRune()
		k.screen.mu.Lock()
		if err != nil {
			return 0, os.ErrClosed // The editor would take io.EOF for Ctrl-D.
		}
		k.unread = []byte(k.translate(key))
	}
	n := copy(p, k.unread)
	k.unread = k.unread[n:]
	return n, nil
}

// translate returns what the editor should receive for a key. It handles Ctrl-C, Ctrl-Z
// and pasted text itself.
func (k *Keyboard) translate(key rune) string {
	afterReturn := strings.HasSuffix(k.recent, "\r")
	k.recent = k.recent[max(0, len(k.recent)-len(ansi.BracketedPasteStart)):] + string(key)
	k.pasting = k.pasting && !strings.HasSuffix(k.recent, ansi.BracketedPasteEnd) || strings.HasSuffix(k.recent, ansi.BracketedPasteStart)
	switch {
	case key == '\n' && afterReturn, key == utf8.RuneError:
		return ""
	case k.pasting && (key == '\r' || key == '\n'):
		return pastedNewline
	case k.pasting && key == '\t':
		return pastedTab
	case key == ctrlC:
		k.signals.interrupt()
		return string([]rune{ctrlE, ctrlU})
	case key == ctrlZ:
		k.suspend()
		return ""
	}
	return string(key)
}

// suspend does what Ctrl-Z would have done outside raw mode.
func (k *Keyboard) suspend() {
	k.leaveRawMode()
	_ = syscall.Kill(0, syscall.SIGTSTP) // A process may signal its own group.
	time.Sleep(100 * time.Millisecond)   // Give the signal time to arrive.
	suspend.Postpone()()                 // Wait out a suspension that was itself postponed.
	_ = k.enterRawMode()                 // It has already succeeded on this terminal.
	k.screen.live = nil                  // The shell has printed below the old live area.
	k.writeAbove("")
}

func (k *Keyboard) enterRawMode() (err error) {
	if k.cooked, err = term.MakeRaw(k.fd); err == nil {
		k.output.WriteString(ansi.SetModeBracketedPaste)
	}
	return err
}

func (k *Keyboard) leaveRawMode() {
	k.output.WriteString(ansi.ResetModeBracketedPaste)
	k.flush()
	if k.cooked != nil {
		_ = term.Restore(k.fd, k.cooked) // It fails only if the terminal has gone.
	}
}
