package follow

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/terminal"
)

func TestAnApprovalSpellsOutWhatIsHidden(t *testing.T) {
	rows := DescribeRequest(terminal.NewScreen(nil), harness.Request{
		Kind: harness.ApprovalRequest, Tool: "shell", Summary: "ls\nAllow?",
		Detail: "ls\r\x1b[2K\u202e\u200b\u00a0\u3164\ufe0f\xff é\nrm -r x",
	})
	assert.Equal(t, []string{
		`? Approval needed: shell ls\nAllow?`,
		`│ ls\r\x1b[2K\u202e\u200b\u00a0\u3164\ufe0f\xff é`,
		`│ rm -r x`,
	}, rows)
}

func TestOnlyAWholeWordAnswersAnApproval(t *testing.T) {
	request := harness.Request{Kind: harness.ApprovalRequest, Scope: "shell: ls"}
	for _, line := range []string{"y", "YES", "a", "n", "No, use make"} {
		assert.NotNil(t, parseAnswer(request, line), line)
	}
	for _, line := range []string{"", "yes but", "a thought", "now run it", "yy"} {
		assert.Nil(t, parseAnswer(request, line), line)
	}
}
