package graphs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
)

func TestAPassOfSetNodesHasNoWorkflowAndEndsAsOneWithAWorkflowDoes(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	type seen struct {
		Output string
		Events []string
		Nodes  map[string]string
	}
	observe := func(skippedKind string) (s seen, hasWorkflow bool) {
		run := d.run(parse(t, `
state: {n: 0, even: 0}
nodes:
  - id: loop
    repeat:
      while: state.n < 3
      max_iterations: 3
      nodes:
        - {id: add, set: {n: state.n + 1}, allow_failure: true}
        - {id: count, set: {even: state.even + 1}, inputs_from: [add], when: state.n % 2 == 0}
        - {id: never, depends_on: [count], when: "false", `+skippedKind+`}`))
		s.Output = string(d.completes(run).Output)
		for _, event := range d.Events(run) {
			s.Events = append(s.Events, fmt.Sprint(event.RunID[len(run.ID()):], " ", event.Type))
		}
		pass, err := d.Run(d.Ctx, run.ID()+"/loop/1")
		require.NoError(t, err)
		info, err := pass.Info(d.Ctx)
		require.NoError(t, err)
		require.Equal(t, harness.Completed, info.Status)
		s.Nodes = statuses(*info.Result)
		_, err = d.Temporal.DescribeWorkflowExecution(d.Ctx, info.WorkflowID, "")
		require.NoError(t, err)
		return s, strings.HasSuffix(info.WorkflowID, "/1")
	}
	computed, hasWorkflow := observe("set: {n: state.n}")
	assert.False(t, hasWorkflow)
	assert.Contains(t, computed.Output, `"even":1`)
	executed, hasWorkflow := observe("sleep: 1h")
	assert.True(t, hasWorkflow)
	assert.Equal(t, executed, computed)
}
