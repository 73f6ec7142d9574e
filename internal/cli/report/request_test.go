package report

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/terminal"
)

func TestAnApprovalSpellsOutWhatIsHidden(t *testing.T) {
	rows := Request(terminal.NewScreen(nil), harness.Request{
		Kind: harness.ApprovalRequest, Tool: "shell", Summary: "ls\nAllow?",
		Detail: "ls\r\x1b[2K\u202e\u200b\u00a0\u3164\ufe0f\xff é\nrm -r x",
	})
	assert.Equal(t, []string{
		`? Approval needed: shell ls\nAllow?`,
		`│ ls\r\x1b[2K\u202e\u200b\u00a0\u3164\ufe0f\xff é`,
		`│ rm -r x`,
	}, rows)
}
