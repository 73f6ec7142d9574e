package continuation

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/store"
)

// Graph is a graph or a plan as an earlier run left it.
type Graph struct {
	*graphstate.State
	Run store.Run
}

// RunID returns the ID of the root of the graph's tree.
func (g Graph) RunID() string { return g.Run.Key.Root().RunID() }

// Graph returns the newest graph that made any progress, or [store.ErrNotFound]. A graph
// takes over all the finished nodes in its first transaction, so the newest has them all.
func (l Lineage) Graph(ctx context.Context) (Graph, error) {
	return newest(l, func(run store.Run) (Graph, error) {
		s, err := graphstate.LoadFinished(ctx, l.reader, run)
		if err == nil && s.IsNew() {
			err = store.ErrNotFound
		}
		return Graph{s, run}, err
	})
}

// Pass returns all that a repeat had written by the end of a pass, or [store.ErrNotFound]
// if no earlier run finished that pass.
func (l Lineage) Pass(ctx context.Context, pass int) (graph.State, error) {
	return newest(l, func(run store.Run) (graph.State, error) {
		packed, err := graphstate.PassRecord(pass).Get(ctx, l.reader, run.Key)
		if err != nil {
			return nil, err
		}
		return l.reader.UnpackState(ctx, run, packed)
	})
}

// CheckItems returns an error if a for_each whose list is now items would take one item's work
// for that of another.
func (g Graph) CheckItems(items []json.RawMessage) error {
	for i, report := range g.Progress.Reports()[:min(len(g.Items), len(items))] {
		if !report.StartedAt.IsZero() && !bytes.Equal(step.Canonical(g.Items[i]), step.Canonical(items[i])) {
			return fmt.Errorf("item %s has begun, and the list now has another item in its place", report.ID)
		}
	}
	return nil
}

// changedKeys returns the keys of before to which after gives another value.
func changedKeys(before, after graph.State) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if value, ok := after[key]; ok && !bytes.Equal(step.Canonical(before[key]), step.Canonical(value)) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (l Lineage) hasPass(ctx context.Context, pass int) (bool, error) {
	return store.OrZero(newest(l, func(run store.Run) (bool, error) {
		_, err := graphstate.PassRecord(pass).Get(ctx, l.reader, run.Key)
		return err == nil, err
	}))
}
