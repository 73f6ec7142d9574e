package schedule_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/frames"
	"github.com/belay/belay/internal/graphs/planner"
	"github.com/belay/belay/internal/graphs/schedule"
)

// requireOrdered checks that every edge of a graph leads to a node, and none round a cycle.
func requireOrdered(t *testing.T, g graph.Graph) {
	placed := map[string]bool{}
	for left := slices.Clone(g.Nodes); len(left) > 0; {
		next := slices.IndexFunc(left, func(n graph.Node) bool {
			return !slices.ContainsFunc(predecessors(n), func(id string) bool { return !placed[id] })
		})
		require.GreaterOrEqual(t, next, 0, "%s waits for a cycle, or for no node", left[0].ID)
		require.False(t, placed[left[next].ID], "%s is there twice", left[next].ID)
		placed[left[next].ID] = true
		left = slices.Delete(left, next, next+1)
	}
}

// requireEnds runs a graph, and each within it, with random fates and timing.
func requireEnds(t *testing.T, g graph.Graph, r *rand.Rand) {
	requireOrdered(t, g)
	w := world{Graph: g, fate: map[string]harness.NodeStatus{}, key: map[string]string{}}
	w.MaxConcurrency = cmp.Or(g.MaxConcurrency, 5)
	for _, n := range g.Nodes {
		w.fate[n.ID], w.key[n.ID] = harness.NodeCompleted, "k"
		if r.IntN(5) == 0 {
			w.fate[n.ID] = []harness.NodeStatus{harness.NodeFailed, harness.NodeSkipped}[r.IntN(2)]
		}
		if body, ok := n.Body(); ok {
			requireEnds(t, body, r)
		}
	}
	got, _ := w.race(t, r)
	require.Len(t, got.Statuses, len(g.Nodes))
}

func reasonOf(t *testing.T, err error) string {
	breach, ok := errors.AsType[*graph.Error](err)
	require.True(t, ok, "%v has no reason", err)
	return breach.Reason
}

func FuzzAGraphThatIsAcceptedRunsToAnEnd(f *testing.F) {
	examples, err := filepath.Glob("../../../examples/graphs/*.yaml")
	require.NoError(f, err)
	for _, path := range examples {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(data, uint64(0))
	}
	for i, text := range []string{
		"nodes: [{id: a, tool: t}, {id: b, tool: t}, {id: c, tool: t, inputs_from: [a], depends_on: [b], join: any}, {id: d, tool: t, inputs_from: [c, b, a], join: 2}]",
		"{on_failure: stop, max_concurrency: 1, nodes: [{id: a, tool: t, depends_on: [c]}, {id: b, tool: t, depends_on: [a]}, {id: c, tool: t}]}",
		"nodes: [{id: a, tool: t, depends_on: [b]}, {id: b, tool: t, inputs_from: [a]}]",
		"nodes:\n- id: a\n  sequence: [{id: a, set: {k: 1}}, {id: b, parallel: [{id: c, function: f}]}]\n- {id: b, graph: {merge: strict, nodes: [{id: a, tool: t}]}}",
		`{"nodes": [{"id": "a", "tool": "shell", "args": {"command": "echo \"${state.k}\" $${x}"}}]}`,
	} {
		f.Add([]byte(text), uint64(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		g, err := graph.Parse("g.yaml", data)
		if err != nil {
			require.Equal(t, graph.ReasonInvalid, reasonOf(t, err))
			require.True(t, strings.HasPrefix(err.Error(), "g.yaml:"), "%v names no file", err)
			return
		}
		requireEnds(t, g, rand.New(rand.NewPCG(seed, 0)))

		// A worker gets the graph as JSON.
		var stored graph.Graph
		encoded, err := json.Marshal(g)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(encoded, &stored))
		require.NoError(t, stored.Check())
		require.Equal(t, g.Mermaid(nil), stored.Mermaid(nil))
	})
}

// FuzzEdgesAreAcceptedUnlessTheyFormACycle reaches shapes that mutated text seldom does.
func FuzzEdgesAreAcceptedUnlessTheyFormACycle(f *testing.F) {
	f.Add([]byte{0x01, 0x12, 0x82, 0x23}, uint64(1))
	f.Add([]byte{0x01, 0x92, 0x20}, uint64(2))
	f.Fuzz(func(t *testing.T, edges []byte, seed uint64) {
		const size = 8
		r, g := rand.New(rand.NewPCG(seed, 0)), graph.Graph{OnFailure: []graph.OnFailure{graph.Continue, graph.Stop}[seed%2]}
		for i := range size {
			g.Nodes = append(g.Nodes, graph.Call(string(rune('a'+i)), "f"))
		}
		var reaches [size][size]bool
		for _, edge := range edges {
			from, to := edge>>4%size, edge%size
			if n := &g.Nodes[to]; !reaches[from][to] && edge >= 0x80 {
				*n = n.From(g.Nodes[from].ID)
			} else if !reaches[from][to] {
				*n = n.After(g.Nodes[from].ID)
			}
			reaches[from][to] = true
		}
		cyclic := false
		for via := range size {
			g.Nodes[via].Join = graph.Join(r.IntN(len(predecessors(g.Nodes[via])) + 1))
			for pair := range size * size {
				from, to := pair/size, pair%size
				reaches[from][to] = reaches[from][to] || reaches[from][via] && reaches[via][to]
				cyclic = cyclic || reaches[from][from]
			}
		}
		if err := g.Check(); cyclic {
			require.Equal(t, graph.ReasonInvalid, reasonOf(t, err))
		} else {
			require.NoError(t, err)
			requireEnds(t, g, r)
		}
	})
}

var fuzzedPlanner = graph.Planner{MaxSteps: 8, MaxRevisions: 4, Catalog: []graph.Entry{
	{Tool: "t", Output: json.RawMessage(`{"properties": {"n": {"type": "integer"}, "l": {"type": "array", "items": {"type": "string"}}}}`)},
	{Tool: "shell"},
	{Name: "a", Description: "An agent.", Agent: &graph.Agent{Grants: harness.Grants{Tools: []string{}}}},
}}

func fuzzedTools(string) (harness.Tool, bool) {
	return harness.Tool{Schema: json.RawMessage(`{"type": "object", "additionalProperties": false, "properties": {
		"command": {"type": "string"}, "n": {"type": "number"}, "l": {"type": "array", "items": {"type": "string"}}, "any": true}}`)}, true
}

// requireOnlyItsSteps checks that a plan's graph does what its steps say and no more.
func requireOnlyItsSteps(t *testing.T, steps []graph.Step, g graph.Graph) {
	require.Len(t, g.Nodes, len(steps))
	for i, n := range g.Nodes {
		step := steps[i]
		require.Equal(t, graph.Node{ID: step.ID, Tool: n.Tool, Args: n.Args, Agent: n.Agent, DependsOn: n.DependsOn, InputsFrom: n.InputsFrom}, n)
		require.Subset(t, predecessors(n), step.DependsOn)
		if n.Agent != nil {
			require.Equal(t, graph.Agent{Prompt: n.Agent.Prompt, Grants: fuzzedPlanner.Catalog[2].Agent.Grants}, *n.Agent)
		} else {
			require.Equal(t, step.Use, n.Tool+"@1")
		}
		if len(n.InputsFrom) > 0 {
			continue
		}
		// With no reference, all is literal: nothing in it is evaluated.
		written := map[string]any{}
		require.NoError(t, json.Unmarshal([]byte(cmp.Or(string(step.Args), "{}")), &written))
		if n.Agent != nil {
			prompt, err := schedule.Render(t.Context(), n.Agent.Prompt, nil)
			require.NoError(t, err)
			require.True(t, strings.HasPrefix(prompt, written["prompt"].(string)), prompt)
		} else if len(written) > 0 {
			args, err := schedule.Arguments(t.Context(), n, nil)
			require.NoError(t, err)
			require.JSONEq(t, string(step.Args), string(args))
		}
	}
}

func FuzzAPlannersFramesAreAppliedWholeOrNotAtAll(f *testing.F) {
	const first = `{"base": 0, "steps": [{"id": "a", "use": "t@1", "args": {"n": 1, "any": {"k": ["${1}", "$${"]}}},` +
		`{"id": "b", "use": "t@1", "args": {"n": {"$from": "a.output.n"}, "l": [{"$from": "a.output.l.0"}]}}]}` + "\n"
	for _, text := range []string{
		"```json\n" + first + "```",
		first + `{"base": 1, "steps": [{"id": "c", "use": "a@1", "args": {"prompt": "${x}", "inputs": ["i"]}, "depends_on": ["b"]}]} {"base": 2, "remove": ["c"]}`,
		first + `{"base": 1, "steps": [{"id": "a", "use": "shell@1", "args": {"command": "echo '${HOME}'"}}], "remove": ["b"]}`,
		first + `{"base": 1, "remove": ["a"]} {"base": 1, "remove": ["b", "a"]} {"base": 0, "remove": ["b"]}`,
		`{"steps": [{"id": "a", "use": "t@1", "depends_on": ["b"]}, {"id": "b", "use": "a@1", "args": {"prompt": {"$from": "a.text"}}}]}`,
		`{"steps": [{"id": "a", "use": "t@1", "args": null}, {"id": "b", "use": "shell@1", "args": {"command": "echo $${ '${HOME}'"}}]}`,
	} {
		f.Add(text, uint64(1))
	}
	f.Fuzz(func(t *testing.T, reply string, seed uint64) {
		var current planner.Plan
		r, started := rand.New(rand.NewPCG(seed, 0)), map[string]graph.Node{}
		progress, err := schedule.Begin(graph.Graph{})
		require.NoError(t, err)
		written, _, _ := frames.Split(reply)
		for _, frame := range written {
			revision, err := graph.ParseRevision("plan", []byte(frame))
			if err != nil {
				require.Equal(t, graph.ReasonPlanInvalid, reasonOf(t, err))
				continue
			}
			before, _ := json.Marshal(current)
			revised, g, err := current.Apply(fuzzedPlanner, revision, fuzzedTools)
			after, _ := json.Marshal(current)
			require.Equal(t, string(before), string(after), "the plan that is running was changed")
			if revision.Base != current.Version {
				require.Equal(t, graph.ReasonPlanStale, reasonOf(t, err))
				continue
			} else if err != nil {
				require.Equal(t, graph.ReasonPlanInvalid, reasonOf(t, err))
				continue
			}
			require.True(t, revised.Version == current.Version+1 && revised.Version <= 4 && len(revised.Steps) <= 8, "%+v", revised)
			requireOnlyItsSteps(t, revised.Steps, g)
			requireEnds(t, g, r)

			next, err := progress.Revise(g, time.Time{})
			if err != nil {
				require.NotEmpty(t, started)
				continue
			}
			for id, n := range started {
				now, status := next.Node(id)
				require.Equal(t, n, now)
				require.NotEqual(t, harness.NodePending, status, "%s would run again", id)
			}
			current, progress = revised, next
			for _, id := range progress.Ready() {
				if r.IntN(2) == 0 {
					continue
				}
				progress.Start(id)
				if started[id], _ = progress.Node(id); r.IntN(2) == 0 {
					progress.Finish(schedule.Outcome{NodeReport: harness.NodeReport{ID: id, Status: harness.NodeCompleted}})
				}
			}
		}
	})
}
