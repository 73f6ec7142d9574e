package workspace

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// spansOf finds a text wherever it starts in a file, with either line ending.
func spansOf(content, text string) (spans [][2]int) {
	units := regexp.MustCompile(`(?s)\r\n|.`)
	var offsets []int
	var file, wanted []string
	split := func(s string, each func(at int, unit string)) {
		for _, span := range units.FindAllStringIndex(s, -1) {
			if unit := s[span[0]:span[1]]; unit == "\r\n" {
				each(span[0], "\n")
			} else {
				for i := range len(unit) {
					each(span[0]+i, unit[i:i+1])
				}
			}
		}
	}
	split(content, func(at int, unit string) { offsets, file = append(offsets, at), append(file, unit) })
	split(text, func(_ int, unit string) { wanted = append(wanted, unit) })
	offsets = append(offsets, len(content))
	for i := 0; len(wanted) > 0 && i+len(wanted) <= len(file); i++ {
		if slices.Equal(file[i:i+len(wanted)], wanted) {
			spans = append(spans, [2]int{offsets[i], offsets[i+len(wanted)]})
		}
	}
	return spans
}

func FuzzAnEditChangesOnlyTheTextThatItMatches(f *testing.F) {
	for _, seed := range [][3]string{
		{"a\r\nb\r\nc\n", "a\nb", "x\ny"}, {"a\nb\nc\r\n", "a\r\nb", "x\r\ny"}, {"a\r\nb", "b", "b\nc"}, {"a\r\nb\r\nc\r\n", "\nb", ""},
		{"\ufeffa\ncaf\xe9", "a\n", "b\n"}, {"é\r\n", "é", "è"}, {"aaa", "aa", "b"}, {"a\rb\r\r\n", "b", "\n"}, {"a", "a", "a"},
	} {
		f.Add(seed[0], seed[1], seed[2])
	}
	info, err := os.Stat(".")
	require.NoError(f, err)
	lines := strings.NewReplacer("\r\n", "\n").Replace
	f.Fuzz(func(t *testing.T, before, from, to string) {
		after, _, err := replacing("f", from, to).apply(snapshot{path: "f", info: info, content: before})
		spans := spansOf(before, from)
		if len(spans) != 1 || lines(from) == lines(to) || isBinary([]byte(before[:min(len(before), sniffBytes)])) {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)

		head, tail := before[:spans[0][0]], before[spans[0][1]:]
		middle, headKept := strings.CutPrefix(after, head)
		middle, tailKept := strings.CutSuffix(middle, tail)
		require.True(t, headKept && tailKept, "%q has changed outside the match", after)
		if strings.Contains(lines(to)+lines(from), "\r") {
			return // A stray CR and the LF that it comes to stand before read as one.
		}
		require.Equal(t, lines(to), lines(middle))
		switch crlf, all := strings.Count(before, "\r\n"), strings.Count(before, "\n"); crlf {
		case 0:
			require.NotContains(t, middle, "\r")
		case all:
			require.Equal(t, strings.Count(middle, "\n"), strings.Count(middle, "\r\n"), "%q mixes line endings", after)
		}
	})
}
