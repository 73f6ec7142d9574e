package schedule_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
)

func complete(p *schedule.Progress, id string, patch graph.State) {
	p.Start(id)
	p.Finish(schedule.Outcome{NodeReport: harness.NodeReport{ID: id, Status: harness.NodeCompleted}, Patch: patch})
}

func TestAViewHoldsEveryKeyThatItsNodeCanRead(t *testing.T) {
	t.Parallel()
	one, all := json.RawMessage("1"), []string{"a", "b-c", "d", "entry"}
	for _, c := range []struct {
		node graph.Node
		want []string
	}{
		{graph.Set("n", "k", "state.a + state['b-c']").If("state.entry > 0"), []string{"a", "b-c", "entry"}},
		{graph.Tool("n", "t", map[string]any{"the state": "its state", "l": []string{`${state["b-c"]}`}}), []string{"b-c"}},
		{graph.Ask("n", "The state is ${state.d}, not ${state.absent}."), []string{"d"}},
		{graph.Node{ID: "n", Plan: &graph.Planner{Goal: "${state.a}"}, Set: map[string]string{"k": "state.d"}}, []string{"a", "d"}},
		{graph.Set("n", "k", "state.size()"), all},
		{graph.Set("n", "k", `state["b" + "-c"]`), all},
		{graph.Call("n", "f"), all},
		{graph.Nested("n", graph.Call("m", "f")), all},
	} {
		p, err := schedule.Begin(graph.New("", graph.Call("first", "f"), c.node.From("first")))
		require.NoError(t, err)
		complete(p, "first", graph.State{"a": one, "b-c": one, "d": one})
		view, err := p.View("n", graph.State{"entry": one})
		require.NoError(t, err)
		assert.Equal(t, c.want, slices.Sorted(maps.Keys(view)), "%+v", c.node)
	}
}

// ladder returns a graph in which each node takes data from the two before it,
// and a function that completes its nodes up to one.
func ladder(t testing.TB, nodes int) (*schedule.Progress, func(until int)) {
	var g graph.Graph
	for i := range nodes {
		g.Nodes = append(g.Nodes, graph.Set(fmt.Sprint("n", i), "count", "state.count + state.n0"))
		for _, earlier := range g.Nodes[max(i-2, 0):i] {
			g.Nodes[i] = g.Nodes[i].From(earlier.ID)
		}
	}
	p, err := schedule.Begin(g)
	require.NoError(t, err)
	next := 0
	return p, func(until int) {
		for ; next < until; next++ {
			id, value := g.Nodes[next].ID, json.RawMessage(fmt.Sprint(next))
			if _, err := p.View(id, nil); err != nil {
				t.Fatal(err)
			}
			complete(p, id, graph.State{id: value, "count": value})
		}
	}
}

func TestTheEndOfALongChainCostsNoMoreThanItsStart(t *testing.T) {
	p, runUntil := ladder(t, 10_000)
	var allocations []float64
	for _, at := range []int{10, 9_999} {
		runUntil(at)
		var view graph.State
		allocations = append(allocations, testing.AllocsPerRun(20, func() { view, _ = p.View(fmt.Sprint("n", at), nil) }))
		assert.Equal(t, graph.State{"n0": []byte("0"), "count": fmt.Append(nil, at-1)}, view)
	}
	assert.Less(t, allocations[1], 2*allocations[0])
}

func BenchmarkChain(b *testing.B) {
	for _, nodes := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			for b.Loop() {
				_, runUntil := ladder(b, nodes)
				runUntil(nodes)
			}
		})
	}
}
