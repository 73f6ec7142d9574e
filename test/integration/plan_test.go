package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestAWorkerKilledWhileAPlannerStreamsRepeatsNoStep(t *testing.T) {
	t.Parallel()
	frame := func(base int, word string) string {
		return fmt.Sprintf(`{"base": %d, "steps": [{"id": %q, "use": "append@1", "args": {"word": %[2]q}}]}`+"\n", base, word)
	}
	for name, c := range map[string]struct {
		streamed, reason string
		before, after    []string
		calls            int
	}{
		"after a frame":    {frame(0, "a") + frame(1, "b")[:30], graph.ReasonPlanInterrupted, []string{"a"}, []string{"a"}, 1},
		"within the first": {frame(0, "a")[:30], harness.ReasonAnswered, nil, []string{"anew"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			llm := fakellm.Start(t, fakellm.Options{}, fakellm.InOrder(
				fakellm.Reply{Text: []string{c.streamed}, Stall: make(chan struct{})}, fakellm.Say(frame(0, "anew"))))
			r := temporaltest.New(t, belay.WorkerOptions{})
			worker := startProcess(t, r, llm)
			req := request(fakellm.Anthropic)
			req.Approve, req.Graph = approvals.AllowAll, new(graph.New("", graph.Node{
				ID: "work", Plan: &graph.Planner{Goal: "Append.", Stream: true, Catalog: []graph.Entry{{Tool: "append"}}},
			}))
			run := r.Begin(req)
			eventually(t, "the planner streams", func() bool { return len(llm.Requests()) > 0 })
			if c.before != nil {
				r.Await(run, harness.NodeFinished, 1)
			}
			worker.restart()

			result := r.Result(run)
			assert.Equal(t, c.reason, result.Reason, result.Error)
			assert.Equal(t, c.after, worker.ledger())
			assert.Len(t, llm.Requests(), c.calls)
			plan := temporaltest.All[harness.Result](t, r.Events(run), harness.RunFinished)[0]
			assert.Contains(t, string(plan.Output), fmt.Sprintf(`%q:{"ok":true,"text":"appended"}`, c.after[0]))
			assert.Equal(t, 1, result.Budget.ModelCalls.Used)
			assert.Zero(t, result.Budget.Tokens.Reserved)
		})
	}
}
