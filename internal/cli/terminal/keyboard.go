package terminal

import (
	"bufio"
	"context"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/muesli/cancelreader"
	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/cli/exit"
)

// Line is a line that the user typed. EOF is set instead if the user pressed Ctrl-D.
type Line struct {
	Text string
	EOF  bool
	// Entered is when the user pressed Enter.
	Entered time.Time
}

// Keyboard reads whole lines, and leaves line editing to the terminal.
type Keyboard struct {
	// Lines delivers the typed lines. It is closed after an EOF.
	Lines <-chan Line
	fd    int
}

// HasKeyboard reports whether a person is at the terminal, and this process may read their keys.
func (t *Terminal) HasKeyboard() bool {
	return t.Interactive() && !inBackground(t.Stdin.(*os.File))
}

// inBackground reports whether reading the terminal would suspend this process.
func inBackground(tty *os.File) bool {
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group != syscall.Getpgrp()
}

// Listen opens the keyboard until stop is called. It does nothing if the keyboard is
// already open, or if there is none.
func (t *Terminal) Listen() (stop func()) {
	if t.Keyboard != nil || !t.HasKeyboard() {
		return func() {}
	}
	stdin := t.Stdin.(*os.File)
	reader, err := cancelreader.NewReader(stdin)
	if err != nil {
		return func() {}
	}
	lines := make(chan Line)
	go func() {
		defer close(lines)
		for typed := bufio.NewReader(reader); ; {
			text, err := typed.ReadString('\n')
			if err != nil {
				lines <- Line{EOF: true}
				return
			}
			lines <- Line{Text: strings.TrimRight(text, " \t\r\n"), Entered: time.Now()}
		}
	}()
	t.Keyboard = &Keyboard{Lines: lines, fd: int(stdin.Fd())}
	return func() {
		t.Keyboard = nil
		if reader.Cancel() {
			for range lines {
			}
		}
		_ = reader.Close() // Standard input stays open.
	}
}

// DiscardTyping drops the line that the user is typing, so that it cannot answer a question that
// is about to appear. A line that was entered before the returned time may still be delivered.
func (k *Keyboard) DiscardTyping() time.Time {
	_ = flushInput(k.fd) // It fails only if the terminal has gone.
	return time.Now()
}

// Ask shows a question, and returns the line that the user types next, in lower case. It returns
// [exit.Cancelled] if the user presses Ctrl-C or Ctrl-D, or if there is no keyboard.
func (t *Terminal) Ask(ctx context.Context, question ...string) (string, error) {
	defer t.Listen()()
	if t.Keyboard == nil {
		return "", exit.Cancelled
	}
	interrupts, restore := t.Signals.Divert()
	defer restore()
	asked := t.Keyboard.DiscardTyping()
	t.Screen.Print(question...)
	for {
		select {
		case typed, open := <-t.Keyboard.Lines:
			if !open || typed.EOF {
				return "", exit.Cancelled
			}
			if typed.Entered.After(asked) {
				return strings.ToLower(strings.TrimSpace(typed.Text)), nil
			}
		case <-interrupts:
			return "", exit.Cancelled
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

// Confirm shows some lines, and asks a question to which the answer is yes or no.
// If nobody is at a keyboard, it shows nothing and asked is false.
func (t *Terminal) Confirm(ctx context.Context, details []string, question string) (yes, asked bool, err error) {
	if !t.HasKeyboard() {
		return false, false, nil
	}
	t.Screen.Print(details...)
	for {
		switch answer, err := t.Ask(ctx, t.Screen.Paint(Bold, question)+" [y]es or [n]o"); {
		case err != nil:
			return false, false, err
		case answer == "y", answer == "yes":
			return true, true, nil
		case answer == "n", answer == "no":
			return false, true, nil
		}
	}
}
