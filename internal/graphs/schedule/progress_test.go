package schedule_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/schedule"
)

// world is a graph whose nodes end as it says, if they run. Each writes one key,
// whose value shows all that the node saw.
type world struct {
	graph.Graph
	fate map[string]harness.NodeStatus
	key  map[string]string
}

func randomWorld(r *rand.Rand, quorums bool) world {
	w := world{fate: map[string]harness.NodeStatus{}, key: map[string]string{}}
	w.MaxConcurrency, w.Merge = 1+r.IntN(5), []graph.Merge{graph.Strict, graph.DeclarationOrder}[r.IntN(2)]
	for i := range 1 + r.IntN(10) {
		n := graph.Call(fmt.Sprint("n", i), "f")
		if r.IntN(2) == 0 { // It can read every key too, but has each looked up alone.
			n = graph.Set(n.ID, "k", "[state.k0, state.k1, state.k2, state.k3, state.k4, state.k5, state.k6, state.k7, state.k8, state.k9, state.k10, state.k11]")
		}
		for _, earlier := range w.Nodes {
			switch r.IntN(6) {
			case 0:
				n = n.After(earlier.ID)
			case 1, 2:
				n = n.From(earlier.ID)
			}
		}
		if quorums {
			n.Join = graph.Join(r.IntN(len(predecessors(n)) + 1))
		}
		w.Nodes, w.key[n.ID], w.fate[n.ID] = append(w.Nodes, n), fmt.Sprint("k", r.IntN(12)), harness.NodeCompleted
		if r.IntN(6) == 0 {
			w.fate[n.ID] = []harness.NodeStatus{harness.NodeFailed, harness.NodeSkipped}[r.IntN(2)]
		}
	}
	r.Shuffle(len(w.Nodes), func(i, j int) { w.Nodes[i], w.Nodes[j] = w.Nodes[j], w.Nodes[i] })
	return w
}

func predecessors(n graph.Node) []string { return slices.Concat(n.DependsOn, n.InputsFrom) }

func (w world) work(id string, seen graph.State, conflict bool) (harness.NodeStatus, graph.State) {
	if conflict {
		return harness.NodeFailed, nil
	}
	value, _ := json.Marshal([]any{id, seen})
	return w.fate[id], graph.State{w.key[id]: value}
}

type verdict struct {
	Statuses map[string]harness.NodeStatus
	State    graph.State
	Failed   bool
}

// race runs the world with random delays, and also returns the order of the ends.
func (w world) race(t *testing.T, r *rand.Rand) (v verdict, order []string) {
	p, err := schedule.Begin(w.Graph)
	require.NoError(t, err)
	var running, cancelled []string
	for v.Statuses = map[string]harness.NodeStatus{}; !p.Done(); {
		for _, id := range p.Ready() {
			require.NotContains(t, slices.Concat(running, order), id, "a node starts once")
			p.Start(id)
			running = append(running, id)
		}
		require.NotEmpty(t, running, "the graph is stuck")
		require.LessOrEqual(t, len(running), w.MaxConcurrency)
		at := r.IntN(len(running))
		var outcome schedule.Outcome
		outcome.ID, running = running[at], slices.Delete(slices.Clone(running), at, at+1)
		seen, err := p.View(outcome.ID, nil)
		outcome.Status, outcome.Patch = w.work(outcome.ID, seen, err != nil)
		if slices.Contains(cancelled, outcome.ID) && r.IntN(2) == 0 {
			outcome.Status = harness.NodeCancelled
		}
		p.Finish(outcome)
		news := p.News()
		cancelled, order = append(cancelled, news.Cancel...), append(order, outcome.ID)
		for _, report := range news.Ended {
			require.Empty(t, v.Statuses[report.ID], "a node ends once")
			v.Statuses[report.ID] = report.Status
		}
	}
	v.State, _ = p.Patch()
	_, v.Failed = p.Failure()
	return v, order
}

// reference runs one node at a time, in topological order, and cancels nothing. A
// quorum's winners are those of its predecessors that come first in ends.
type reference struct {
	world
	ends     []string
	order    []graph.Node
	statuses map[string]harness.NodeStatus
	patches  map[string]graph.State
	// used holds a node's predecessors, less the losers of its join.
	used map[string][]string
}

func (w world) reference(ends []string) *reference {
	ref := &reference{world: w, ends: ends, statuses: map[string]harness.NodeStatus{}, patches: map[string]graph.State{}, used: map[string][]string{}}
	for range w.Nodes {
		ref.run(w.Nodes[slices.IndexFunc(w.Nodes, func(n graph.Node) bool {
			return ref.statuses[n.ID] == "" && !slices.ContainsFunc(predecessors(n), func(id string) bool { return ref.statuses[id] == "" })
		})])
	}
	return ref
}

func (r *reference) run(n graph.Node) {
	r.order, r.used[n.ID] = append(r.order, n), predecessors(n)
	good := slices.DeleteFunc(predecessors(n), func(id string) bool {
		return r.statuses[id] != harness.NodeCompleted && (n.Join != graph.All || r.statuses[id] != harness.NodeSkipped || slices.Contains(n.InputsFrom, id))
	})
	switch {
	case n.Join == graph.All && len(good) < len(predecessors(n)):
		r.statuses[n.ID] = harness.NodeBlocked
		return
	case len(good) < int(n.Join):
		r.statuses[n.ID] = harness.NodeFailed
		return
	case n.Join != graph.All:
		r.used[n.ID] = slices.DeleteFunc(slices.Concat(r.ends, good), func(id string) bool { return !slices.Contains(good, id) })[:n.Join]
	}
	seen := r.merge(func(id string) bool { return r.reaches(n.ID, id, r.inputs) })
	r.statuses[n.ID], r.patches[n.ID] = r.work(n.ID, seen, seen == nil)
}

func (r *reference) node(id string) graph.Node {
	return r.Nodes[slices.IndexFunc(r.Nodes, func(n graph.Node) bool { return n.ID == id })]
}

func (r *reference) inputs(id string) []string {
	return slices.DeleteFunc(slices.Clone(r.used[id]), func(from string) bool { return !slices.Contains(r.node(id).InputsFrom, from) })
}

func (r *reference) reaches(from, to string, edges func(string) []string) bool {
	return slices.ContainsFunc(edges(from), func(id string) bool { return id == to || r.reaches(id, to, edges) })
}

// merge returns nil for a conflict.
func (r *reference) merge(counts func(string) bool) graph.State {
	state, writers := graph.State{}, []string{}
	for _, n := range r.order {
		if r.statuses[n.ID] != harness.NodeCompleted || !counts(n.ID) {
			continue
		}
		if r.Merge == graph.Strict && slices.ContainsFunc(writers, func(id string) bool {
			return r.key[id] == r.key[n.ID] && !r.reaches(n.ID, id, func(id string) []string { return predecessors(r.node(id)) })
		}) {
			return nil
		}
		maps.Copy(state, r.patches[n.ID])
		writers = append(writers, n.ID)
	}
	return state
}

// needed reports whether a node is a last one, or is used by one.
func (r *reference) needed(id string) bool {
	return slices.ContainsFunc(r.Nodes, func(last graph.Node) bool {
		isLast := !slices.ContainsFunc(r.Nodes, func(n graph.Node) bool { return slices.Contains(predecessors(n), last.ID) })
		return isLast && (last.ID == id || r.reaches(last.ID, id, func(id string) []string { return r.used[id] }))
	})
}

func (r *reference) verdict() verdict {
	v := verdict{Statuses: maps.Clone(r.statuses), State: r.merge(r.needed)}
	maps.DeleteFunc(v.Statuses, func(id string, _ harness.NodeStatus) bool { return !r.needed(id) })
	for _, status := range v.Statuses {
		v.Failed = v.Failed || status == harness.NodeFailed || status == harness.NodeBlocked
	}
	return v
}

func TestWithJoinAllTheOutcomeIsThatOfASequentialRunInAnyOrder(t *testing.T) {
	t.Parallel()
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 1))
		w := randomWorld(r, false)
		want := w.reference(nil).verdict()
		for range 3 {
			got, _ := w.race(t, r)
			require.Equal(t, want, got, "seed %d", seed)
		}
	}
}

func TestWithQuorumsTheOutcomeIsThatOfASequentialRunWithTheSameWinners(t *testing.T) {
	t.Parallel()
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 2))
		w := randomWorld(r, true)
		got, ends := w.race(t, r)
		ref := w.reference(slices.DeleteFunc(ends, func(id string) bool { return got.Statuses[id] != harness.NodeCompleted }))
		maps.DeleteFunc(got.Statuses, func(id string, _ harness.NodeStatus) bool { return !ref.needed(id) })
		require.Equal(t, ref.verdict(), got, "seed %d", seed)
	}
}

func TestAJoinOfUnequalBranchesRunsOnceOrFailsVisibly(t *testing.T) {
	t.Parallel()
	node := func(id string) graph.Node { return graph.Set(id, "k", "1") }
	w := world{Graph: graph.New("", node("a1"), node("a2").From("a1"), node("b1"), node("b2").From("b1"), node("b3").From("b2"), node("join").From("a2", "b3"))}
	w.MaxConcurrency, w.fate, w.key = 5, map[string]harness.NodeStatus{}, map[string]string{}
	for _, n := range w.Nodes {
		w.fate[n.ID], w.key[n.ID] = harness.NodeCompleted, n.ID
	}
	r := rand.New(rand.NewPCG(1, 1))
	got, order := w.race(t, r)
	assert.Len(t, got.State, 6)
	assert.Equal(t, "join", order[5])

	w.fate["b2"] = harness.NodeSkipped
	got, _ = w.race(t, r)
	assert.True(t, got.Failed)
	assert.Equal(t, harness.NodeBlocked, got.Statuses["join"])
}

func TestARevisionKeepsWhatHasStarted(t *testing.T) {
	t.Parallel()
	a, b := graph.Set("a", "k", "1"), graph.Set("b", "k", "2")
	p, err := schedule.Begin(graph.New("", a, b))
	require.NoError(t, err)
	p.Start("a")
	p.Finish(schedule.Outcome{NodeReport: harness.NodeReport{ID: "a", Status: harness.NodeFailed}})

	_, err = p.Revise(graph.New("", b), time.Time{})
	require.ErrorContains(t, err, "a is failed, so it can no longer change or go")
	p, err = p.Revise(graph.New("", a, b.From("a")), time.Time{})
	require.NoError(t, err)
	ended := p.News().Ended
	require.Len(t, ended, 1)
	assert.Equal(t, graph.ReasonBlocked, ended[0].Reason)
}

func TestFiveNodesRunAtOnceByDefault(t *testing.T) {
	t.Parallel()
	var wide graph.Graph
	for i := range 6 {
		wide.Nodes = append(wide.Nodes, graph.Call(fmt.Sprint("n", i), "f"))
	}
	p, err := schedule.Begin(wide)
	require.NoError(t, err)
	assert.Len(t, p.Ready(), 5)
}
