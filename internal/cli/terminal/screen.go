package terminal

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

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

// Screen shows progress. Printed lines are permanent. On a terminal there is also a live
// area below them, which shows work in progress and is redrawn as that changes.
//
// A Screen is safe for concurrent use.
type Screen struct {
	// tty is nil unless out is a terminal that can move its cursor.
	tty    *os.File
	colour bool

	mu  sync.Mutex
	out io.Writer
	// live holds the rows of the live area.
	live []string
	// keyboard is set while its input line is shown below the live area.
	keyboard *Keyboard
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
	text := OneLine(fmt.Sprintf(format, args...))
	if width, _ := s.Size(); s.tty != nil {
		text = ansi.Wordwrap(text, width-1, "")
	}
	s.Print(s.Paint(Dim, text))
}

// Warn prints a warning. It cleans the text.
func (s *Screen) Warn(format string, args ...any) {
	s.Print(s.Paint(Yellow, "warning: ") + OneLine(fmt.Sprintf(format, args...)))
}

// Write prints permanent text, which must end with a newline.
func (s *Screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw(string(p), s.live)
	return len(p), nil
}

// SetLive replaces the live area with as many of the last rows as fit. Without a
// terminal it does nothing.
func (s *Screen) SetLive(rows []string) {
	if s.tty == nil {
		return
	}
	const spare = 4 // rows kept free for the input line, which may wrap
	width, height := s.Size()
	var fitted []string
	for _, row := range rows[max(0, len(rows)-max(1, height-spare)):] {
		fitted = append(fitted, ansi.Truncate(strings.ReplaceAll(row, "\t", "    "), width-1, "…"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(fitted, s.live) {
		s.draw("", fitted)
	}
}

// draw erases the live area, writes text in its place, and draws the new live area below.
// It makes a single write, so that nothing flickers.
func (s *Screen) draw(text string, live []string) {
	var b strings.Builder
	if len(s.live) > 0 {
		b.WriteString("\r" + ansi.CursorUp(len(s.live)) + ansi.EraseScreenBelow)
	}
	b.WriteString(text)
	for _, row := range live {
		b.WriteString(row + "\n")
	}
	s.live = live
	if s.keyboard != nil {
		s.keyboard.writeAbove(b.String())
		return
	}
	_, _ = io.WriteString(s.out, b.String()) // A failure to print cannot be reported anywhere.
}

// CanRedraw reports whether the screen is a terminal that can show a live area.
func (s *Screen) CanRedraw() bool { return s.tty != nil }

// Echo returns the lines that repeat a message that the user sent.
func (s *Screen) Echo(text string) (rows []string) {
	for _, line := range Lines(Clean(text)) {
		rows = append(rows, s.Paint(Cyan, inputPrompt)+s.Paint(Bold, line))
	}
	return rows
}
