package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/belay/belay/internal/cli/exit"
)

// ReadSecret asks for a line of text, and does not show what is typed. If standard input
// is not a terminal, it reads all of standard input instead.
func (t *Terminal) ReadSecret(ctx context.Context, prompt string) (string, error) {
	if !IsTTY(t.Stdin) {
		return t.ReadText("-")
	}
	fd := int(t.Stdin.(*os.File).Fd())
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return "", fmt.Errorf("turn off the terminal's echo: %w", err)
	}
	defer func() { _ = term.Restore(fd, cooked) }() // This fails only if the terminal is gone.

	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{t.Stdin, t.Screen.out}, "")
	var line string
	read := make(chan error, 1)
	go func() {
		var err error
		line, err = editor.ReadPassword(prompt)
		read <- err
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case err := <-read:
		if errors.Is(err, io.EOF) { // Ctrl-C or Ctrl-D
			_, _ = io.WriteString(t.Screen.out, "\r\n")
			return "", exit.Cancelled
		}
		return strings.TrimSpace(line), err
	}
}
