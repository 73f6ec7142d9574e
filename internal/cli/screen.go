package cli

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

// style is a look that text takes on a terminal.
type style string

const (
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// screen is where progress goes: lines that stay and, on a terminal, a live area
// under them that is drawn afresh. It is safe for concurrent use.
type screen struct {
	// terminal is nil unless out is one that can move its cursor.
	terminal *os.File
	colour   bool

	mu  sync.Mutex
	out io.Writer
	// live holds the rows under the lines that stay.
	live []string
	// keyboard, while it is open, has its input line under the live area.
	keyboard *keyboard
}

func newScreen(out io.Writer) *screen {
	s := &screen{out: out}
	if isTerminal(out) && os.Getenv("TERM") != "dumb" {
		s.terminal, s.colour = out.(*os.File), os.Getenv("NO_COLOR") == ""
	}
	return s
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// paint returns text in a style.
func (s *screen) paint(look style, text string) string {
	if !s.colour || text == "" {
		return text
	}
	return "\x1b[" + string(look) + "m" + text + ansi.ResetStyle
}

// size returns the terminal's columns and rows.
func (s *screen) size() (width, height int) {
	if s.terminal != nil {
		if width, height, _ = term.GetSize(int(s.terminal.Fd())); width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

// print adds lines that stay. The caller has cleaned what it did not write itself.
func (s *screen) print(lines ...string) {
	if len(lines) > 0 {
		fmt.Fprintln(s, strings.Join(lines, "\n"))
	}
}

// note prints a quiet remark, and warn a loud one. Each cleans its text.
func (s *screen) note(format string, args ...any) {
	text := oneLine(fmt.Sprintf(format, args...))
	if width, _ := s.size(); s.terminal != nil {
		text = ansi.Wordwrap(text, width-1, "")
	}
	s.print(s.paint(dim, text))
}

func (s *screen) warn(format string, args ...any) {
	s.print(s.paint(yellow, "warning: ") + oneLine(fmt.Sprintf(format, args...)))
}

// Write adds whole lines that stay.
func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw(string(p), s.live)
	return len(p), nil
}

// setLive replaces the live area with as many of the last rows as fit. Without a
// terminal it does nothing.
func (s *screen) setLive(rows []string) {
	if s.terminal == nil {
		return
	}
	const spare = 4 // for the input line, which may wrap
	width, height := s.size()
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
func (s *screen) draw(text string, live []string) {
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
