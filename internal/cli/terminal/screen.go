package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// Style is a colour or a weight of text.
type Style string

// The styles are ANSI codes.
const (
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Screen shows progress, as lines that stay. On a terminal, one more line below them can say
// what the command is busy with.
//
// A Screen is safe for concurrent use.
type Screen struct {
	// tty is nil unless the screen is a terminal that can move its cursor.
	tty    *os.File
	colour bool

	mu  sync.Mutex
	out io.Writer
	// busy is the line that [Screen.Busy] has set.
	busy string
}

// NewScreen returns a screen that writes to out.
func NewScreen(out io.Writer) *Screen {
	s := &Screen{out: out}
	if IsTTY(out) && os.Getenv("TERM") != "dumb" {
		s.tty, s.colour = out.(*os.File), os.Getenv("NO_COLOR") == ""
	}
	return s
}

// IsTTY reports whether a reader or a writer is a terminal.
func IsTTY(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Paint returns text in a style.
func (s *Screen) Paint(look Style, text string) string {
	if !s.colour || text == "" {
		return text
	}
	return "\x1b[" + string(look) + "m" + text + ansi.ResetStyle
}

// Size returns the terminal's columns and rows.
func (s *Screen) Size() (width, height int) {
	if s.tty != nil {
		width, height, _ = term.GetSize(int(s.tty.Fd()))
		if width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

// Print prints permanent lines. The caller must first pass any untrusted text through
// [Clean].
func (s *Screen) Print(lines ...string) {
	if len(lines) > 0 {
		fmt.Fprintln(s, strings.Join(lines, "\n"))
	}
}

// Note prints a remark in dim text. It cleans the text.
func (s *Screen) Note(format string, args ...any) {
	for _, row := range Lines(s.Wrap(OneLine(fmt.Sprintf(format, args...)))) {
		s.Print(s.Paint(Dim, row))
	}
}

// Wrap breaks a sentence between its words, on a terminal.
func (s *Screen) Wrap(sentence string) string {
	if s.tty == nil {
		return sentence
	}
	width, _ := s.Size()
	return ansi.Wordwrap(sentence, width-1, "")
}

// Warn prints a warning. It cleans the text.
func (s *Screen) Warn(format string, args ...any) {
	s.Print(s.Paint(Yellow, "warning: ") + OneLine(fmt.Sprintf(format, args...)))
}

// Error prints an error that does not end the command. It cleans the text.
func (s *Screen) Error(err error) { s.Print(s.Wrap(s.Paint(Red, "error: ") + OneLine(err.Error()))) }

// Write prints permanent text, which must end with a newline.
func (s *Screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw(string(p), s.busy)
	return len(p), nil
}

// Busy shows a dim line that the next call replaces. The empty text removes the line. Without
// a terminal, it does nothing.
func (s *Screen) Busy(text string) {
	if s.tty == nil {
		return
	}
	width, _ := s.Size()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw("", s.Paint(Dim, Shorten(text, width-1)))
}

// draw writes text in place of the busy line, and the new busy line below it.
func (s *Screen) draw(text, busy string) {
	if s.busy != "" {
		text = "\r" + ansi.EraseLineRight + text
	}
	s.busy = busy
	_, _ = io.WriteString(s.out, text+busy) // A failure to print cannot be reported anywhere.
}

// swap replaces the screen's writer, and returns the old one.
func (s *Screen) swap(out io.Writer) (old io.Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, s.out = s.out, out
	return old
}

// TTY returns the screen's terminal. It returns nil unless this process can draw on it, which
// a dumb terminal, or the terminal of a background job, does not allow.
func (s *Screen) TTY() *os.File {
	if s.tty == nil || inBackground(s.tty) {
		return nil
	}
	return s.tty
}

// HasColour reports whether text on the screen may have colours and other styles.
func (s *Screen) HasColour() bool { return s.colour }

// Fit expands the tabs of a line, and breaks it into rows that leave a margin of this many
// columns on a terminal. Elsewhere it returns the line unchanged.
func (s *Screen) Fit(line string, margin int) []string {
	if s.tty == nil {
		return []string{line}
	}
	width, _ := s.Size()
	return Break(line, width-margin)
}

// Break expands the tabs of a line, and breaks it into rows of at most this width. A style that
// spans several rows starts again in each.
func Break(line string, width int) []string {
	line, width = strings.ReplaceAll(line, "\t", "    "), max(width, 2)
	if ansi.StringWidth(line) <= width {
		return []string{line}
	}
	var rows strings.Builder
	restyler := lipgloss.NewWrapWriter(&rows)
	_, _ = io.WriteString(restyler, ansi.Hardwrap(line, width, true)) // A strings.Builder does not fail.
	_ = restyler.Close()
	return strings.Split(rows.String(), "\n")
}

// Echo returns the lines that repeat a message that the user sent.
func (s *Screen) Echo(text string) (rows []string) {
	for _, line := range Lines(Clean(text)) {
		rows = append(rows, s.Paint(Cyan, "> ")+s.Paint(Bold, line))
	}
	return rows
}
