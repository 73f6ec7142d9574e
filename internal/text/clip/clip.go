// Package clip shortens text without splitting a character.
package clip

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Head returns at most the first n bytes of s.
func Head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for end := n; end > n-utf8.UTFMax && end >= 0; end-- {
		if utf8.RuneStart(s[end]) {
			return s[:end]
		}
	}
	return s[:max(n, 0)] // The text is not valid UTF-8 at the cut.
}

// Tail returns at most the last n bytes of s.
func Tail(s string, n int) string {
	if len(s) <= n {
		return s
	}
	tail := s[len(s)-max(n, 0):]
	for skipped := 1; skipped < utf8.UTFMax && tail != "" && !utf8.RuneStart(tail[0]); skipped++ {
		tail = tail[1:]
	}
	return tail
}

// Middle keeps n bytes of s, half from each end. Between the halves, it puts a note
// that says how many bytes it left out.
func Middle(s string, n int) string {
	if len(s) <= n {
		return s
	}
	head, tail := Head(s, n/2), Tail(s, n-n/2)
	return fmt.Sprintf("%s\n[… %d bytes left out …]\n%s", head, len(s)-len(head)-len(tail), tail)
}

// Line returns s as one line of at most n bytes, ending in "…" if it was cut.
func Line(s string, n int) string {
	const ellipsis = "…"
	line := strings.Join(strings.Fields(Head(s, 4*n)), " ")
	if len(line) <= n && len(s) <= 4*n {
		return line
	}
	return Head(line, n-len(ellipsis)) + ellipsis
}
