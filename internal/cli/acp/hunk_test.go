package acp

import (
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/stretchr/testify/assert"
)

func TestHunksGiveBackBothTexts(t *testing.T) {
	for _, texts := range [][2]string{{"", "new\n"}, {"a\nb", "a\nc"}, {"a\n", "a"}, {"-- x\n@@ -1 +1 @@\n", "++ y\n@@ -1 +1 @@\n"}, {"gone\n", ""}} {
		assert.Equal(t, []hunk{{line: 1, before: texts[0], after: texts[1]}}, parseHunks(udiff.Unified("a", "b", texts[0], texts[1])))
	}

	gap := strings.Repeat(".\n", 20)
	hunks := parseHunks(udiff.Unified("a", "b", "a\n"+gap+"b\n", "A\n"+gap+"B\n"))
	assert.Equal(t, []hunk{{1, "a\n.\n.\n.\n", "A\n.\n.\n.\n"}, {19, ".\n.\n.\nb\n", ".\n.\n.\nB\n"}}, hunks)
}

func TestOutputCannotCloseItsCodeBlock(t *testing.T) {
	assert.Equal(t, "```\nplain\n```", fenced("plain\n"))
	assert.Equal(t, "`````\n````\n# heading\n`````", fenced("````\n# heading"))
}
