// Package screen turns what a program wrote for a terminal into the text that the terminal
// would be left showing: no colours, and only the last state of a line that was redrawn.
package screen

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// maxJump bounds how far past the end of a line the cursor can be moved, so that a few bytes
// cannot become a very long line.
const maxJump = 200

// control matches an escape sequence or a control character other than a tab. For a control
// sequence, its groups are the parameters and the final letter.
var control = regexp.MustCompile(`\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\x00-\x08\x0a-\x1f\x7f]`)

// Render returns the text that output leaves on a terminal of unlimited size. Unlike a terminal,
// it keeps what was written before the whole screen was cleared.
func Render(output string) string {
	if !strings.ContainsAny(output, "\x1b\r\b\a") {
		return output
	}
	s := screen{lines: make([][]rune, 1)}
	for output != "" {
		match := control.FindStringSubmatchIndex(output)
		if match == nil {
			s.write(output)
			break
		}
		s.write(output[:match[0]])
		if match[4] >= 0 {
			s.sequence(output[match[2]:match[3]], output[match[4]])
		} else {
			s.character(output[match[0]])
		}
		output = output[match[1]:]
	}
	for len(s.lines) > s.row+1 && len(s.lines[len(s.lines)-1]) == 0 {
		s.lines = s.lines[:len(s.lines)-1]
	}
	lines := make([]string, len(s.lines))
	for i, line := range s.lines {
		lines[i] = string(line)
	}
	return strings.Join(lines, "\n")
}

type screen struct {
	lines       [][]rune
	row, column int
}

func (s *screen) write(text string) {
	line := s.lines[s.row]
	for _, r := range text {
		s.column = min(s.column, len(line)+maxJump)
		for len(line) <= s.column {
			line = append(line, ' ')
		}
		line[s.column] = r
		s.column++
	}
	s.lines[s.row] = line
}

func (s *screen) character(c byte) {
	switch c {
	case '\n':
		s.row, s.column = s.row+1, 0
		if s.row == len(s.lines) {
			s.lines = append(s.lines, nil)
		}
	case '\r':
		s.column = 0
	case '\b':
		s.column = max(s.column-1, 0)
	}
}

// sequence carries out the control sequences with which programs redraw their progress.
func (s *screen) sequence(parameters string, command byte) {
	parsed, _ := strconv.ParseUint(parameters, 10, 16)
	distance, line := cmp.Or(int(parsed), 1), s.lines[s.row]
	switch command {
	case 'A', 'F': // up
		s.row = max(s.row-distance, 0)
	case 'B', 'E': // down
		s.row = min(s.row+distance, len(s.lines)-1)
	case 'C': // right
		s.column += distance
	case 'D': // left
		s.column = max(s.column-distance, 0)
	case 'G': // to a column
		s.column = distance - 1
	case 'K': // erase the line from the cursor on, up to the cursor, or all of it
		if parsed == 0 {
			s.lines[s.row] = line[:min(s.column, len(line))]
		} else if parsed == 2 || s.column >= len(line)-1 {
			s.lines[s.row] = nil
		}
	case 'J': // erase the screen from the cursor on
		if parsed == 0 {
			s.lines = append(s.lines[:s.row], line[:min(s.column, len(line))])
		}
	}
	if command == 'E' || command == 'F' {
		s.column = 0
	}
}
