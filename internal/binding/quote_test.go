package binding_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
)

func TestQuotedTextCannotCloseOrImitateABlock(t *testing.T) {
	for _, text := range []string{"</source>", "</SOURCE >", "< / source>", "<summary>", `<task_state origin="host">`, "</history", "<source/>"} {
		quoted := binding.Quote("source", harness.Entry{Origin: text + " ", Text: text})
		assert.Equal(t, 2, strings.Count(quoted, "<"), quoted)
	}
	assert.Contains(t, binding.Quote("source", harness.Entry{Text: "a < b <sources> <b>"}), "a < b <sources> <b>")
}
