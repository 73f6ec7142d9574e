package terminal

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
)

func FuzzCleanTextHasNoControlsHoweverItIsCut(f *testing.F) {
	for _, seed := range []string{"a\x1b[31mb\x1b]0;title\ac", "\x1bP\nb", "\u009b2J\u202e\r", "\x9b2J", "日本語 👩‍💻 e\u0301\U000e0041", `\x1b`} {
		f.Add(seed, uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, n uint8) {
		clean := Clean(text)
		for _, printed := range []string{clean, EscapeLine(text), Shorten(text, int(n))} {
			assert.True(t, utf8.ValidString(printed) && !strings.ContainsFunc(printed, IsControl), "%q", printed)
		}
		assert.Equal(t, clean, Clean(clean))
		assert.Equal(t, strings.Count(text, "\n"), strings.Count(clean, "\n"), "a sequence has hidden a line")
		assert.NotContains(t, EscapeLine(text)+OneLine(text), "\n")
		assert.LessOrEqual(t, ansi.StringWidth(Shorten(text, int(n))), int(n))

		var stream Stripper
		runes := []rune(text)
		cut := min(int(n), len(runes))
		assert.Equal(t, clean, stream.Strip(string(runes[:cut]))+stream.Strip(string(runes[cut:])))
	})
}
