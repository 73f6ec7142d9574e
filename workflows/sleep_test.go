package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
)

func TestAWaitSleepsWithoutApprovalOrActiveTime(t *testing.T) {
	t.Parallel()
	setup := with(agent.Wait{})
	setup.request.ActiveTimeout = time.Hour
	run := setup.start(t, together(call("wait", `{"seconds": 86400, "reason": "the deploy"}`), call("read", `{}`)), done)
	require.Regexp(t, `^until \S+Z: the deploy$`, decode[harness.ToolStart](t, run.Await(harness.ToolStarted)).Summary)

	require.Equal(t, 2, run.completes().Budget.ModelCalls.Used)
	require.Contains(t, run.lastConversation()[2], "The wait is over. It is now ")
}

func TestAWaitThatCannotBeMadeTellsTheModelTheTime(t *testing.T) {
	t.Parallel()
	for arguments, want := range map[string]string{
		`{}`: "either seconds or until",
		`{"seconds": 5, "until": "2999-01-01T00:00:00Z"}`: "either seconds or until",
		`{"until": "tomorrow"}`:                           "a date, a time and a zone",
		`{"until": "2001-01-01T00:00:00Z"}`:               "has passed",
		`{"seconds": -1}`:                                 "has passed",
		`{"seconds": 1e300}`:                              "at most 60 seconds",
	} {
		run := with(agent.Wait{MaxSeconds: 60}).start(t, call("wait", arguments), done)
		run.completes()
		failure := belaytest.Data[harness.ToolResult](run.Run, harness.ToolFinished)[0].Error
		require.Contains(t, failure.Message, want, arguments)
		require.Contains(t, failure.Recovery, "It is now 2")
	}
}
