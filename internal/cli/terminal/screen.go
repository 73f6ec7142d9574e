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

// Style is a look that text takes on a terminal.
type Style string

const (
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Screen is where progress goes: lines that stay and, on a terminal, a live area
// under them that is drawn afresh. It is safe for concurrent use.
type Screen struct {
	// terminal is nil unless out is one that can move its cursor.
	tty    *os.File
	colour bool

	mu  sync.Mutex
	out io.Writer
	// live holds the rows under the lines that stay.
	live []string
	// keyboard, while it is open, has its input line under the live area.
	keyboard *Keyboard
}

func NewScreen(out io.Writer) *Screen {
	s := &Screen{out: out}
	if IsTTY(out) && os.Getenv("TERM") != "dumb" {
		s.tty, s.colour = out.(*os.File), os.Getenv("NO_COLOR") == ""
	}
	return s
}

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
		if width, height, _ = term.GetSize(int(s.tty.Fd())); width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

// Print adds lines that stay. The caller has cleaned what it did not write itself.
func (s *Screen) Print(lines ...string) {
	if len(lines) > 0 {
		fmt.Fprintln(s, strings.Join(lines, "\n"))
	}
}

// Note prints a quiet remark, and warn a loud one. Each cleans its text.
func (s *Screen) Note(format string, args ...any) {
	text := OneLine(fmt.Sprintf(format, args...))
	if width, _ := s.Size(); s.tty != nil {
		text = ansi.Wordwrap(text, width-1, "")
	}
	s.Print(s.Paint(Dim, text))
}

func (s *Screen) Warn(format string, args ...any) {
	s.Print(s.Paint(Yellow, "warning: ") + OneLine(fmt.Sprintf(format, args...)))
}

// Write adds whole lines that stay.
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
	const spare = 4 // for the input line, which may wrap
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

// draw erases the live area, writes text in its place and the new area below, in
// one write so that nothing flickers.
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
	_, _ = io.WriteString(s.out, b.String()) // There is nowhere else to say so.
}

// CanRedraw reports whether the screen is a terminal that can show a live area.
func (s *Screen) CanRedraw() bool { return s.tty != nil }

// Echo returns the lines that show what a person said.
func (s *Screen) Echo(text string) (rows []string) {
	for _, line := range Lines(Clean(text)) {
		rows = append(rows, s.Paint(Cyan, inputPrompt)+s.Paint(Bold, line))
	}
	return rows
}
