package clip_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/text/clip"
)

const mixed = "aé€😀b😀€éc"

func TestEachEndIsTheLongestThatFitsInWholeCharacters(t *testing.T) {
	for n := -1; n <= len(mixed)+1; n++ {
		var head, tail string
		for i := range mixed + "." {
			if i <= n {
				head = mixed[:i]
			}
			if tail == "" && len(mixed)-i <= n {
				tail = mixed[i:]
			}
		}
		assert.Equal(t, head, clip.Head(mixed, n), "head of %d", n)
		assert.Equal(t, tail, clip.Tail(mixed, n), "tail of %d", n)
	}
}

func TestBytesThatAreNotTextAreStillCutToSize(t *testing.T) {
	junk := strings.Repeat("\x80", 100)
	assert.Len(t, clip.Head(junk, 10), 10)
	assert.InDelta(t, 8, len(clip.Tail(junk, 10)), 2)
	assert.Equal(t, junk, clip.Tail(junk, 100), "what fits is left alone")
}

func TestMiddleCountsWhatItLeavesOut(t *testing.T) {
	assert.Equal(t, mixed, clip.Middle(mixed, len(mixed)))
	for n := range len(mixed) {
		lines := strings.Split(clip.Middle(mixed, n), "\n")
		kept := lines[0] + lines[2]
		assert.True(t, utf8.ValidString(kept))
		assert.LessOrEqual(t, len(kept), n)
		assert.Equal(t, fmt.Sprintf("[… %d bytes left out …]", len(mixed)-len(kept)), lines[1])
	}
}

func TestLineIsOneLineAndMarksACut(t *testing.T) {
	assert.Equal(t, "a b c", clip.Line(" a\r\n\tb  c\n", 10))
	assert.Equal(t, "abcdefg…", clip.Line("abcdefghijk", 10))
	assert.Equal(t, "a…", clip.Line("a"+strings.Repeat(" ", 100)+"b", 10))
}
