package graphs

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/model/script"
)

func (d *desk) requireOneCallAtATime(run *belay.Run) {
	live := 0
	for _, event := range d.Events(run) {
		switch event.Type {
		case harness.ModelStarted, harness.ToolStarted:
			live++
			require.Equal(d.t, 1, live, "at event %d", event.Seq)
		case harness.ModelFinished, harness.ToolFinished:
			live--
		}
	}
}

func TestAdmissionLimitOfOneFinishesThroughThreeLevels(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		d := newDeskOn(t, database(t), belay.WorkerOptions{}, script.Script{Replies: []script.Reply{
			{ToolCalls: []script.Call{{Name: "say", Arguments: map[string]any{"word": "1"}}, {Name: "say", Arguments: map[string]any{"word": "2"}}}},
			{Text: "done"},
		}})
		g := graph.New("deep", call("gate", "send", "last"), call("a", "say", "a"),
			graph.Nested("one", call("b", "say", "b"),
				graph.Nested("two", call("c", "say", "c"),
					graph.Nested("three", call("d", "say", "d"), graph.Ask("agent", "Go.")))))
		g.AdmissionLimit = 1
		run := d.run(g)
		d.Await(run, harness.RunFinished, 4) // The node that waits for a person holds no slot.
		require.NoError(t, run.Approve(d.Ctx, ""))
		d.completes(run)
		assert.Len(t, d.said(), 7)

		d.requireOneCallAtATime(run)
	})
}

func TestARequestsAdmissionLimitReplacesTheGraphs(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	g := graph.New("wide", call("a", "say", "a"), call("b", "say", "b"), graph.Parallel("inner", call("c", "say", "c"), call("d", "say", "d")))
	g.AdmissionLimit = 4
	run := d.run(g, func(req *belay.Request) { req.AdmissionLimit = 1 })
	d.completes(run)
	d.requireOneCallAtATime(run)
}

func TestAWideGraphStartsFewNodesThatCouldOnlyWait(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	g := graph.Graph{MaxConcurrency: 500}
	for i := range 36 {
		g.Nodes = append(g.Nodes, call(fmt.Sprint("n", i), "hold", "gate"))
	}
	run := d.run(g, func(req *belay.Request) { req.AdmissionLimit = 1 })
	d.Await(run, harness.NodeStarted, 1+32)
	close(d.gate("gate"))
	d.completes(run)

	running, most := 0, 0
	for _, event := range d.Events(run) {
		switch event.Type {
		case harness.NodeStarted:
			running++
			most = max(most, running)
		case harness.NodeFinished:
			running--
		}
	}
	assert.Equal(t, 1+32, most)
}

func TestACallThatIsRefusedWhileItWaitsGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{HeartbeatTimeout: time.Hour}, script.Script{}) // No lease ends.
	g := graph.New("queue", call("first", "hold", "gate"), call("refused", "fickle", "x"), call("next", "say", "next").After("first"))
	g.AdmissionLimit = 1
	run := d.run(g)
	d.Await(run, harness.ToolStarted, 1)
	d.Await(run, harness.ApprovalRequested, 1)
	require.NoError(t, run.Approve(d.Ctx, ""))
	d.Await(run, harness.NodeFinished, 1)
	close(d.gate("gate"))
	assert.Equal(t, map[string]string{"first": "completed", "refused": "failed", "next": "completed"}, statuses(d.Result(run)))
}

func TestTicketsAreFirstInFirstOutAndLapse(t *testing.T) {
	t.Parallel()
	s, key := storetest.Open(t, storetest.SQLite(t)), runid.NewKey("tenant", "run")
	require.NoError(t, s.CreateRun(t.Context(), store.NewRun{Key: key}))
	put := func(step string, held bool, lease time.Duration) (admitted []string) {
		require.NoError(t, s.UpdateRun(t.Context(), key, func(tx *store.RunTx) error {
			return tx.PutAdmissionSlot(t.Context(), store.AdmissionSlot{Step: step, Slots: 1, Held: held, LeaseUntil: time.Now().Add(lease)})
		}))
		tickets, err := s.Admitted(t.Context(), key)
		require.NoError(t, err)
		for _, ticket := range tickets {
			admitted = append(admitted, ticket.Step)
		}
		return admitted
	}
	put("z", true, time.Hour)
	put("y", false, time.Hour)
	assert.Equal(t, []string{"z"}, put("x", false, time.Hour))
	assert.Equal(t, []string{"y"}, put("z", true, -time.Hour), "the holder crashed")
	assert.Equal(t, []string{"y"}, put("y", false, time.Hour), "looking again keeps one's place")
	assert.Equal(t, []string{"x"}, put("y", false, -time.Hour))
}
