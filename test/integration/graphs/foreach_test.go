package graphs

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/model/script"
)

// eachForm holds the nodes of a for_each that runs its item directly, and of one that runs it as a child.
var eachForm = map[string]string{
	"one node":  `[{id: do, tool: %s, args: {word: "${state.word}"}, set: {got: result.text}}]`,
	"two nodes": `[{id: do, tool: %s, args: {word: "${state.word}"}, set: {got: result.text}}, {id: no, when: "false", set: {a: "1"}}]`,
}

func forEach(t testing.TB, form, tool, more string, words ...string) graph.Graph {
	g := parse(t, fmt.Sprintf(`
answer: "${state.each}"
nodes: [{id: each, %s for_each: {items: state.words, as: word, max_concurrency: 2, nodes: %s}}]`, more, fmt.Sprintf(eachForm[form], tool)))
	list, err := json.Marshal(append([]string{}, words...))
	require.NoError(t, err)
	g.State = graph.State{"words": list}
	return g
}

func TestForEach(t *testing.T) {
	t.Parallel()
	for form := range eachForm {
		t.Run(form+" keeps the order and the bound", func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, belay.WorkerOptions{MaxHistoryEvents: 30}, script.Script{})
			run := d.run(forEach(t, form, "hold", "", "a", "b", "c", "d"))
			d.open("b", "c", "d")
			d.Await(run, harness.ToolFinished, 3)
			d.open("a")
			assert.JSONEq(t, `[{"got": "a"}, {"got": "b"}, {"got": "c"}, {"got": "d"}]`, d.completes(run).Text)

			running, most := 0, 0
			for _, event := range d.Events(run) {
				if event.RunID == run.ID()+"/each" && event.Type == harness.NodeStarted {
					running++
				} else if event.RunID == run.ID()+"/each" && event.Type == harness.NodeFinished {
					running--
				}
				most = max(most, running)
			}
			assert.Equal(t, 2, most)
			assert.Equal(t, "[]", d.completes(d.run(forEach(t, form, "say", ""))).Text)
		})

		t.Run(form+" retries only the failed items, and may allow them", func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, belay.WorkerOptions{}, script.Script{})
			result := d.completes(d.run(forEach(t, form, "send", "retry: {attempts: 2, backoff: 0s}, allow_failure: true,", "a", "fail", "c"), unattended))
			var items []struct{ Got, Error string }
			require.NoError(t, json.Unmarshal([]byte(result.Text), &items))
			require.Len(t, items, 3)
			assert.Equal(t, []string{"a", "", "c"}, []string{items[0].Got, items[1].Got, items[2].Got})
			assert.Contains(t, items[1].Error, "no good")
			assert.ElementsMatch(t, []string{"a", "fail", "fail", "c"}, d.said())
		})

		t.Run(form+" is continued with a correction", func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, belay.WorkerOptions{}, script.Script{})
			d.open("a", "c")
			run := d.run(forEach(t, form, "attempt", "", "a", "b", "c"), unattended)
			assert.Contains(t, d.Result(run).Error, "item 2 failed")

			next, err := run.Continue(d.Ctx, belay.Request{Graph: new(forEach(t, form, "send", "", "a", "b", "c"))})
			require.NoError(t, err)
			assert.JSONEq(t, `[{"got": "a"}, {"got": "b"}, {"got": "c"}]`, d.completes(next).Text)
			assert.ElementsMatch(t, []string{"a", "b", "c"}, d.said())
		})
	}
}

func TestAForEachThatTimesOutKeepsItsFinishedItems(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	d.open("a")
	result := d.completes(d.run(forEach(t, "one node", "hold", "timeout: 8s, allow_failure: true,", "a", "never")))
	assert.JSONEq(t, `[{"got": "a"}, {"ok": false, "error": "the graph ended first", "text": ""}]`, result.Text)
}

func TestAContinuedForEachRefusesAListWhoseItemsHaveMoved(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(forEach(t, "one node", "send", "", "a", "fail"), unattended)
	require.Equal(t, harness.Failed, d.Result(run).Status)

	g := forEach(t, "one node", "send", "", "a", "fail")
	g.Nodes[0].ForEach.Items = `["b", "a"]`
	next, err := run.Continue(d.Ctx, belay.Request{Graph: &g})
	require.NoError(t, err)
	assert.Contains(t, d.Result(next).Error, "item 1 has begun")
	assert.ElementsMatch(t, []string{"a", "fail"}, d.said())
}

func TestAForEachPastALimitRunsNoItem(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	expanded := forEach(t, "two nodes", "say", "", "a", "b", "c")
	expanded.MaxExpandedNodes = 6
	for _, g := range []graph.Graph{expanded, forEach(t, "one node", "say", "", make([]string, 10_001)...)} {
		assert.Equal(t, graph.ReasonExpansionLimit, d.Result(d.run(g)).Reason)
	}
	assert.Empty(t, d.said())
}

func BenchmarkForEach(b *testing.B) {
	for _, c := range []struct {
		form  string
		items int
	}{{"one node", 1000}, {"one node", 10_000}, {"two nodes", 100}, {"two nodes", 1000}} {
		b.Run(fmt.Sprint(c.form, "/", c.items), func(b *testing.B) {
			database := storetest.SQLite(b)
			d := newDeskOn(b, database, belay.WorkerOptions{}, script.Script{})
			words := make([]string, c.items)
			for i := range words {
				words[i] = fmt.Sprintf("word-%05d", i)
			}
			g := forEach(b, c.form, "measure", "", words...)
			g.Nodes[0].ForEach.MaxConcurrency = 10
			db, err := sql.Open("sqlite", database)
			require.NoError(b, err)
			defer db.Close()
			storeBytes := func() (n int) {
				require.NoError(b, db.QueryRow(`SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`).Scan(&n))
				return n
			}
			before := storeBytes()
			var run *belay.Run
			for b.Loop() {
				run = d.run(g)
				d.completes(run)
			}
			each, err := d.Run(d.Ctx, run.ID()+"/each")
			require.NoError(b, err)
			_, historyBytes, _ := historyOf(d, each)
			b.ReportMetric(float64(historyBytes), "history-bytes")
			b.ReportMetric(float64(storeBytes()-before)/float64(b.N), "store-bytes")
		})
	}
}
