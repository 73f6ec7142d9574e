// Package terminal is the belay command's input and output: progress on the screen, lines
// typed at the keyboard, Ctrl-C, and answers on standard output. It also makes untrusted
// text safe to print.
package terminal

import (
	"bytes"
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

	interactive, answersOnScreen bool
}

// New returns a Terminal on a process's three standard streams.
func New(stdin io.Reader, stdout, stderr io.Writer) *Terminal {
	return &Terminal{
		Stdin: stdin, Stdout: stdout, Screen: NewScreen(stderr),
		interactive: IsTTY(stdin) && IsTTY(stderr), answersOnScreen: IsTTY(stdout) && sameFile(stdout, stderr),
	}
}

// Interactive reports whether a person can both type input and see the screen.
func (t *Terminal) Interactive() bool { return t.interactive }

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

// AnswersOnScreen reports whether standard output is the same terminal as the screen.
func (t *Terminal) AnswersOnScreen() bool { return t.answersOnScreen }

// Redirect sends all that would be printed on the screen to w, until restore is called. A program
// that draws on the terminal uses it to print that text where it belongs.
func (t *Terminal) Redirect(w io.Writer) (restore func()) {
	stdout, stderr := t.Stdout, t.Screen.swap(w)
	if t.answersOnScreen {
		t.Stdout = t.Screen
	}
	return func() {
		t.Stdout = stdout
		t.Screen.swap(stderr)
	}
}

// PrintText writes cleaned text and a newline to standard output.
func (t *Terminal) PrintText(text string) error {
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

// PrintTable writes rows to standard output, as [Table] lays them out.
func (t *Terminal) PrintTable(rows [][]string) error {
	if len(rows) == 0 {
		return nil
	}
	return t.PrintText(strings.Join(Table(rows), "\n"))
}

// Table returns one line for each row, with the cells in columns. Cells may hold any text.
func Table(rows [][]string) []string {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = OneLine(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // A strings.Builder does not fail.
	return Lines(table.String())
}
