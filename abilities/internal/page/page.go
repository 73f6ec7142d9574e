// Package page shows long text to a model one page at a time.
package page

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/harness"
)

// Size bounds a page in bytes, its last line included.
const Size = 8 << 10

const footerRoom = 128

// At returns the page of text that starts at a byte offset, with a last line
// that gives its position and the next offset. An offset inside a character
// moves back to the character's start.
func At(text string, offset int) (string, error) {
	if offset < 0 || offset > len(text) {
		return "", &harness.Failure{
			Kind:     "invalid_arguments",
			Message:  fmt.Sprintf("offset %d is outside the text, which has %d bytes", offset, len(text)),
			Recovery: "Use an offset from 0 up to that size.",
		}
	}
	start := boundary(text, offset)
	end := boundary(text, min(start+Size-footerRoom, len(text)))
	next := "this is the end"
	if end < len(text) {
		next = fmt.Sprintf("continue with offset %d", end)
	}
	// A one-byte stand-in keeps the page within its size.
	body := strings.ToValidUTF8(text[start:end], "?")
	return fmt.Sprintf("%s\n[bytes %d to %d of %d; %s]", body, start, end, len(text), next), nil
}

// boundary looks back over one character at most, so that pages advance even
// through bytes that are not text.
func boundary(text string, offset int) int {
	for at := offset; at >= 0 && at > offset-utf8.UTFMax && at < len(text); at-- {
		if utf8.RuneStart(text[at]) {
			return at
		}
	}
	return offset
}
