// Package page shows long text to a model one page at a time.
package page

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/harness"
)

// Size is the largest size of a page in bytes, including its footer.
const Size = 8 << 10

const footerRoom = 128

// At returns the page of text that starts at a byte offset. The page ends with a footer
// that gives its position and the offset of the next page. If offset is in the middle
// of a character, the page starts at that character.
func At(text string, offset int) (string, error) {
	if offset < 0 || offset > len(text) {
		return "", &harness.Failure{
			Kind:     "invalid_arguments",
			Message:  fmt.Sprintf("offset %d is outside the text, which has %d bytes", offset, len(text)),
			Recovery: "Use an offset from 0 up to that size.",
		}
	}
	start := runeStart(text, offset)
	end := runeStart(text, min(start+Size-footerRoom, len(text)))
	next := "this is the end"
	if end < len(text) {
		next = fmt.Sprintf("continue with offset %d", end)
	}
	// Replace invalid bytes with "?", because U+FFFD takes three bytes and could make
	// the page larger than Size.
	body := strings.ToValidUTF8(text[start:end], "?")
	return fmt.Sprintf("%s\n[bytes %d to %d of %d; %s]", body, start, end, len(text), next), nil
}

// runeStart returns the start of the character at offset. It looks back by one
// character's length at most, so that paging makes progress even through invalid UTF-8.
func runeStart(text string, offset int) int {
	for at := offset; at >= 0 && at > offset-utf8.UTFMax && at < len(text); at-- {
		if utf8.RuneStart(text[at]) {
			return at
		}
	}
	return offset
}
