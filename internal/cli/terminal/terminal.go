// Package terminal is the belay command's input and output: progress on the screen, lines
// typed at the keyboard, Ctrl-C, and answers on standard output. It also makes untrusted
// text safe to print.
package terminal

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode/utf16"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/text/plainjson"
)

// Terminal holds the input and output of one command. A command's answer goes to Stdout,
// and all progress goes to Screen.
type Terminal struct {
	Stdin  io.Reader
	Stdout io.Writer
	// Screen is standard error.
	Screen *Screen
	// Keyboard is nil unless [Terminal.Listen] has opened it.
	Keyboard *Keyboard
	Signals  Signals
}

// New returns a Terminal on a process's three standard streams.
func New(stdin io.Reader, stdout, stderr io.Writer) *Terminal {
	return &Terminal{Stdin: stdin, Stdout: stdout, Screen: NewScreen(stderr)}
}

// Interactive reports whether a person can both type input and see the screen.
func (t *Terminal) Interactive() bool { return IsTTY(t.Stdin) && IsTTY(t.Screen.out) }

// ReadText returns the text of an argument. If the argument is "-", it reads standard
// input.
func (t *Terminal) ReadText(arg string) (string, error) {
	if arg != "-" {
		return arg, nil
	}
	interrupts, restore := t.Signals.Divert()
	defer restore()
	var data []byte
	read := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(t.Stdin, harness.MaxInputBytes+1))
		read <- err
	}()
	select {
	case <-interrupts:
		return "", exit.Cancelled
	case err := <-read:
		if err != nil {
			return "", fmt.Errorf("read standard input: %w", err)
		}
	}
	if len(data) > harness.MaxInputBytes {
		return "", exit.Usagef("standard input is over the limit of %s: put it in a file, and name that in the text", english.Plural(harness.MaxInputBytes, "byte", ""))
	}
	return strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")), nil
}

// Confirm shows some lines, and asks a question to which the answer is yes or no.
// If nobody is at a keyboard, it shows nothing and asked is false.
func (t *Terminal) Confirm(ctx context.Context, details []string, question string) (yes, asked bool, err error) {
	defer t.Listen()()
	if t.Keyboard == nil {
		return false, false, nil
	}
	interrupts, restore := t.Signals.Divert()
	defer restore()
	t.Screen.Print(details...)
	for {
		t.Screen.Print(t.Screen.Paint(Bold, question) + " [y]es or [n]o")
		select {
		case typed, open := <-t.Keyboard.Entries:
			if !open || typed.EOF {
				return false, false, exit.Cancelled
			}
			switch strings.ToLower(typed.Text) {
			case "y", "yes":
				return true, true, nil
			case "n", "no":
				return false, true, nil
			}
		case <-interrupts:
			return false, false, exit.Cancelled
		case <-ctx.Done():
			return false, false, context.Cause(ctx)
		}
	}
}

// PrintText writes cleaned text and a newline to standard output.
func (t *Terminal) PrintText(text string) error {
	if t.Keyboard != nil && sameFile(t.Stdout, t.Screen.out) {
		t.Screen.Print(text) // A direct write would overwrite the input line.
		return nil
	}
	_, err := fmt.Fprintln(t.Stdout, text)
	return err
}

func sameFile(a, b io.Writer) bool {
	stat := func(w io.Writer) (info os.FileInfo) {
		if file, ok := w.(*os.File); ok {
			info, _ = file.Stat() // A file that cannot be examined counts as different.
		}
		return info
	}
	return os.SameFile(stat(a), stat(b))
}

// PrintJSON writes a value to standard output, indented.
func (t *Terminal) PrintJSON(value any) error { return t.writeJSON(value, "  ") }

// PrintJSONLine writes a value to standard output as one line.
func (t *Terminal) PrintJSONLine(value any) error { return t.writeJSON(value, "") }

// writeJSON writes JSON, and escapes the control characters that JSON allows but a
// terminal would act on.
func (t *Terminal) writeJSON(value any, indent string) error {
	encoded, err := plainjson.MarshalIndent(value, indent)
	if err != nil {
		return err
	}
	var safe bytes.Buffer
	for _, r := range string(encoded) + "\n" {
		if !IsControl(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err = safe.WriteTo(t.Stdout)
	return err
}

// PrintTable writes rows to standard output in columns. Cells may hold any text.
func (t *Terminal) PrintTable(rows [][]string) error {
	var table bytes.Buffer
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = OneLine(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	_, err := table.WriteTo(t.Stdout)
	return err
}
