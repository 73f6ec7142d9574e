package schedule_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
)

func begin(t *testing.T, nodes ...graph.Node) *schedule.Progress {
	p, err := schedule.Begin(graph.Graph{Nodes: nodes, MaxConcurrency: len(nodes), Merge: graph.DeclarationOrder})
	require.NoError(t, err)
	return p
}

func ending(id string, status harness.NodeStatus) schedule.Outcome {
	return schedule.Outcome{NodeReport: harness.NodeReport{ID: id, Status: status}, Patch: graph.State{"k0": json.RawMessage(`"` + id + `"`)}}
}

func TestKeptNodesNeverBecomeReadyAndStartedOnesSeeTheSameState(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		w := randomWorld(r, true)
		earlier, views := begin(t, w.Nodes...), map[string]graph.State{}
		var running []string
		for range r.IntN(len(w.Nodes) + 1) {
			for _, id := range earlier.Ready() {
				earlier.Start(id)
				views[id], _ = earlier.View(id, nil)
				running = append(running, id)
			}
			if len(running) > 0 {
				i := r.IntN(len(running))
				earlier.Finish(ending(running[i], w.fate[running[i]]))
				running = slices.Delete(running, i, i+1)
			}
		}

		next := begin(t, w.Nodes...)
		kept, err := earlier.Kept(next, nil)
		require.NoError(t, err)
		next.Replay(kept)
		for _, report := range earlier.Reports() {
			if report.Status == harness.NodeCompleted {
				_, status := next.Node(report.ID)
				require.Equal(t, harness.NodeCompleted, status, "seed %d", seed)
			}
		}
		for _, id := range next.Ready() {
			if before, started := views[id]; started {
				view, _ := next.View(id, nil)
				require.Equal(t, before, view, "seed %d", seed)
			}
		}
	}
}

func TestWhatAFinishedNodeBuiltOnCannotChange(t *testing.T) {
	optional := graph.Set("optional", "k", "1").If("state.flag")
	pay := graph.Tool("pay", "send", json.RawMessage(`{"to": "${state.to}", "sum": 1}`)).After("optional")
	loop := graph.While("loop", "state.again", 2, graph.Set("inner", "k", "state.deep"))
	earlier := begin(t, optional, pay, loop)
	earlier.Replay([]schedule.Outcome{ending("optional", harness.NodeSkipped), ending("pay", harness.NodeCompleted), ending("loop", harness.NodeCompleted)})

	reordered := graph.Tool("pay", "send", json.RawMessage(`{"sum":1,"to":"${state.to}"}`)).After("optional")
	kept, err := earlier.Kept(begin(t, loop, reordered, optional), []string{"unread"})
	require.NoError(t, err)
	assert.Len(t, kept, 3)

	_, err = earlier.Kept(begin(t, optional.If("true"), pay, loop), nil)
	assert.EqualError(t, err, "node pay has finished, and the new graph changes optional, which it waited for")
	for key, node := range map[string]string{"to": "pay", "flag": "pay", "again": "loop", "deep": "loop"} {
		_, err = earlier.Kept(begin(t, optional, pay, loop), []string{key})
		assert.ErrorContains(t, err, "node "+node+" has finished", key)
	}
}
