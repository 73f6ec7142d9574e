package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
)

func TestTemporalsOwnCommandApprovesAndTerminates(t *testing.T) {
	t.Parallel()
	temporal := testenv.Program(t, "temporal")
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(callShell("echo x >> log"), callShell("echo y >> log")))
	workflow := func(args ...string) {
		script := append([]string{"-c", `eval "$("$0" env)" && exec "$@"`, binary, temporal, "workflow"}, args...)
		cmd := m.command("sh", append(script, "--workflow-id", m.info("r").WorkflowID)...)
		cmd.Env = append(cmd.Env, "HOME="+t.TempDir())
		m.launch(cmd).wait().exits(0)
	}

	p := m.start("run", "--id", "r", "--json", "append")
	p.expect("approval.requested")
	workflow("signal", "--name", "approval", "--input", fmt.Sprintf(`{"request_id": %q, "approved": true}`, m.awaitRequest("r").ID))
	p.expect("│ echo y >> log")
	workflow("terminate")

	assert.Equal(t, harness.ReasonTerminated, p.wait().finished().Reason)
	assert.Equal(t, "x\n", m.read("log"))
}

func TestAThousandRoundsKeepHistorySmall(t *testing.T) {
	t.Parallel()
	const rounds, lineBytes = 1000, 64
	m := newMachine(t)
	m.write("data", strings.Repeat(strings.Repeat("x", lineBytes-1)+"\n", rounds+100))
	model := m.script(fmt.Sprintf(`
context_window: 32000
replies:
  - {repeat: %d, tool_calls: [{name: read_file, arguments: {path: data, start_line: "{{round}}", max_lines: 64}}]}
  - text: Read it all.
`, rounds))
	p := m.start("run", "--id", "r", "--json", "--model", model, "--max-model-calls", "unlimited", "read")
	for round := 100; round < rounds; round += 100 { // Patience is for a stall, not for the whole.
		p.expect(fmt.Sprintf(`"start_line":%d`, round))
	}
	r := p.wait().exits(0)
	reads := r.events(harness.ToolFinished)
	require.Len(t, reads, rounds)
	for _, event := range reads {
		var read harness.ToolResult
		require.NoError(t, event.Decode(&read))
		require.True(t, read.OK && read.Bytes >= 4096, "%s", event.Data)
	}

	options, err := localhost.ClientOptions(m.home)
	require.NoError(t, err)
	options.Logger = logging.Temporal(zap.NewNop())
	temporal, err := client.DialContext(t.Context(), options)
	require.NoError(t, err)
	defer temporal.Close()
	var size, executions int64
	for workflow, execution := m.info("r").WorkflowID, ""; executions == 0 || execution != ""; executions++ {
		described, err := temporal.DescribeWorkflowExecution(t.Context(), workflow, execution)
		require.NoError(t, err)
		size += described.GetWorkflowExecutionInfo().GetHistorySizeBytes()
		first, err := temporal.GetWorkflowHistory(t.Context(), workflow, execution, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT).Next()
		require.NoError(t, err)
		execution = first.GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId()
	}
	t.Logf("%d bytes of history a round, in %d executions", size/rounds, executions)
	assert.Greater(t, executions, int64(1))
	assert.Positive(t, size)
	assert.LessOrEqual(t, size, int64(rounds*4096))
}
