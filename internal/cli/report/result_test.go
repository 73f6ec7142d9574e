package report

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
)

func TestWithASchemaStandardOutputHoldsOnlyJSONThatFits(t *testing.T) {
	printed := func(answer string) (stdout, stderr string) {
		reply := belaytest.Say(answer)
		reply.Repeat = 4
		env := belaytest.New(t, belay.WorkerOptions{}, belaytest.Script(reply))
		run := env.Start(belay.Request{Harness: "base", Input: "Add it up.", OutputSchema: []byte(`{"type": "object"}`)})
		var out, progress strings.Builder
		a := &app.App{Terminal: terminal.New(nil, &out, &progress)}
		require.NoError(t, Ending{}.printResult(t.Context(), a, run.Run, run.Result()))
		return out.String(), progress.String()
	}
	stdout, _ := printed("```json\n{\"total\": 3}\n```")
	assert.JSONEq(t, `{"total": 3}`, stdout)

	stdout, stderr := printed("It is 3.")
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "It is 3.")
}
