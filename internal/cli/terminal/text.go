package terminal

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/belay/belay/internal/text/invisible"
)

// escapeState is how far into a terminal control sequence a text is.
type escapeState int

const (
	inText     escapeState = iota
	inEscape               // after ESC
	inSequence             // up to a final character
	inString               // up to BEL or ST
)

// Stripper removes terminal control sequences from a stream, even if a sequence is split
// between two pieces. A newline ends any sequence, so an unfinished one cannot hide the
// rest of the stream.
type Stripper struct{ state escapeState }

// Strip returns the next piece of the stream without its control sequences.
func (s *Stripper) Strip(text string) string {
	return strings.Map(func(r rune) rune {
		if s.advance(r) && !IsControl(r) {
			return r
		}
		return -1
	}, text)
}

// advance reports whether r lies outside every sequence.
func (s *Stripper) advance(r rune) bool {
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

// IsControl reports whether r can move the cursor, reorder text or carry hidden text.
func IsControl(r rune) bool {
	const firstTag, lastTag = 0xE0000, 0xE007F
	return unicode.IsControl(r) && r != '\n' && r != '\t' ||
		unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || firstTag <= r && r <= lastTag
}

// Clean makes text from a model, a tool or a user safe to print.
func Clean(text string) string { return new(Stripper).Strip(text) }

// OneLine cleans text and joins it into one line.
func OneLine(text string) string { return strings.Join(strings.Fields(Clean(text)), " ") }

// Shorten cleans text and joins it into one line of at most this width.
func Shorten(text string, width int) string { return ansi.Truncate(OneLine(text), width, "…") }

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// ShellWords returns a command line that a POSIX shell reads as these words.
func ShellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Lines splits text into lines. Empty text has no lines.
func Lines(text string) []string {
	text = strings.TrimRight(text, "\n")
	if text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}

// EscapeLine is like [invisible.Escape], but also escapes newlines.
func EscapeLine(text string) string { return strings.ReplaceAll(invisible.Escape(text), "\n", `\n`) }

// Indent returns the lines, each with a prefix.
func Indent(prefix string, lines []string) []string {
	indented := make([]string, len(lines))
	for i, line := range lines {
		indented[i] = prefix + line
	}
	return indented
}

// JoinParts makes one line of the parts that are not empty.
func JoinParts(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " · ")
}
