package trace_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/trace"
	"github.com/belay/belay/model/script"
)

// outline gives a line for each step under s. A run is named by its path.
func outline(s *trace.Step, indent string) (text string) {
	for _, step := range s.Steps {
		name := step.Name
		if step.Kind == trace.RunStep {
			_, name, _ = strings.Cut(step.ID, "/")
		}
		text += strings.TrimRight(fmt.Sprintln(indent+string(step.Kind), name, step.State, step.Reason), " \n") + "\n" + outline(step, indent+"  ")
	}
	return text
}

func TestAGraphIsTracedNodeByNode(t *testing.T) {
	t.Parallel()
	g, err := graph.Parse("g.yaml", []byte(`
max_concurrency: 1
state: {n: 0}
nodes:
  - {id: loop, repeat: {while: state.n < 1, max_iterations: 1, nodes: [{id: ask, agent: {prompt: Go.}, set: {n: 1}}]}}
  - {id: never, depends_on: [loop], when: "false", set: {k: 1}}
  - {id: send, depends_on: [never], tool: send, args: {body: Hello, api_key: hunter2}}
  - {id: after, depends_on: [send], set: {k: 1}}
`))
	require.NoError(t, err)
	send := harness.NewTool("send", "Send a message.", harness.Process, func(context.Context, message) (string, error) { return "sent", nil })
	r := temporaltest.New(t, belay.WorkerOptions{
		Harnesses: []harness.Definition{{ID: "traced", Abilities: []harness.Ability{send}}},
		Providers: temporaltest.Script(script.Script{Replies: []script.Reply{{Text: "Done."}}}),
	})
	run := r.Begin(belay.Request{Harness: "traced", Graph: &g})
	r.Await(run, harness.ApprovalRequested, 1)
	assert.Contains(t, outline(read(t, r, run.ID()), ""), "node send running")
	require.NoError(t, run.Deny(r.Ctx, "", "no"))
	r.Result(run)

	root := read(t, r, run.ID())
	assert.Equal(t, `node loop ok
  run loop ok answered
    run loop/1 ok answered
      node ask ok
        run loop/1/ask ok answered
          model scripted/model ok
node never skipped workflow_condition_false
node send failed denied
approval send failed
tool send failed
node after skipped workflow_dependency_blocked
`, outline(root, ""))
	assert.Equal(t, graph.ReasonStepFailed, root.Reason)
	assert.Equal(t, 1, root.Run.ModelCalls)
	assert.JSONEq(t, `{"body": "Hello", "api_key": "[redacted]"}`, string(root.Steps[4].Tool.Arguments))
}
