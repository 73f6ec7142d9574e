package cli

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// escapeState is how far into a terminal control sequence a text is.
type escapeState int

const (
	inText     escapeState = iota
	inEscape               // after ESC
	inSequence             // up to a final character
	inString               // up to BEL or ST
)

// A stripper removes from a stream all that a terminal would act on and not show,
// wherever the stream is cut. No sequence outlasts its line, so one that is left
// open cannot hide the rest.
type stripper struct{ state escapeState }

func (s *stripper) strip(text string) string {
	return strings.Map(func(r rune) rune {
		if s.advance(r) && !isControl(r) {
			return r
		}
		return -1
	}, text)
}

// advance reports whether r lies outside every sequence.
func (s *stripper) advance(r rune) bool {
	switch {
	case r == '\n':
		s.state = inText
		return true
	case r == ansi.ESC:
		s.state = inEscape
	case r == ansi.CSI, s.state == inEscape && r == '[':
		s.state = inSequence
	case s.state == inEscape && strings.ContainsRune("]PX^_", r), strings.ContainsRune("\u0090\u0098\u009d\u009e\u009f", r):
		s.state = inString
	case s.state == inEscape && r >= '0', s.state == inSequence && r >= '@', s.state == inString && (r == ansi.BEL || r == ansi.ST):
		s.state = inText
	default:
		return s.state == inText
	}
	return false
}

// isControl reports whether r moves the cursor, reorders text or smuggles some.
func isControl(r rune) bool {
	const firstTag, lastTag = 0xE0000, 0xE007F
	return unicode.IsControl(r) && r != '\n' && r != '\t' ||
		unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || firstTag <= r && r <= lastTag
}

// clean makes text from a model, a tool or a user safe to print.
func clean(text string) string { return new(stripper).strip(text) }

// oneLine is clean for a place that has room for one line.
func oneLine(text string) string { return strings.Join(strings.Fields(clean(text)), " ") }

// shorten is oneLine for a place of a given width.
func shorten(text string, width int) string { return ansi.Truncate(oneLine(text), width, "…") }

// reveal is clean for text that a person is to judge: it drops nothing, and spells
// out whatever would not be seen for what it is.
func reveal(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case r == '\n', r == '\t', unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		}
		text = text[size:]
	}
	return b.String()
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// shellWords returns a command line that a POSIX shell reads as these words.
func shellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// lines splits text at its line ends. Empty text has none.
func lines(text string) []string {
	if text = strings.TrimRight(text, "\n"); text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}
