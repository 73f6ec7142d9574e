// Package continuation lets a graph, a plan or a team go on from a run that did not complete.
//
// The run that goes on, called the continuation, is a new tree of runs. It has its own budget
// and its own idempotency keys, so the effect journal does not keep it from repeating what the
// earlier tree did. These rules do:
//
//  1. A tree is continued at most once, which [store.Store.CreateRun] enforces. So the
//     trees form a chain, and all but the newest have finished.
//  2. A child run is named by its node, pass or member, so the same path names the same work
//     in every tree. The earlier runs at one path are a [Lineage].
//  3. Before a continuation does a piece of work, it looks for that work in the lineage. A
//     continuation may itself have ended before it got that far, so each search goes back
//     until it finds something.
//  4. Nothing is run again whose effect is unknown, unless a person has said to retry it.
//
// A node's retry goes on from its failed try by the same rules, so a lineage also holds the
// earlier tries at a path.
//
// graph.go takes over finished nodes and passes, call.go the calls of unfinished nodes,
// child.go the conversations and answers of agents, and team.go the decisions of a team's
// leader. check.go finds out beforehand whether a tree can be continued.
//
// The old run is not reopened instead, because a finished run's result and last event are
// final, and clients have acted on them.
package continuation

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// Lineage holds the earlier runs that worked at one path, newest first. It leaves out those
// that never began. It is empty for a run that continues nothing.
type Lineage struct {
	reader store.Reader
	runs   []store.Run
}

// Of returns the lineage of the run with the given key. earlier is its [store.Spec.Continues].
func Of(ctx context.Context, r store.Reader, key, earlier runid.Key) (Lineage, error) {
	l := Lineage{reader: r}
	switch {
	case earlier == "" && !key.IsRetry():
		return l, nil
	case key.Depth() > 0:
		parent, err := Of(ctx, r, key.Parent(), earlier)
		if err != nil {
			return l, err
		}
		if err := l.addTries(ctx, key.Parent(), path.Base(string(key)), key); err != nil {
			return l, err
		}
		older, err := parent.child(ctx, path.Base(string(key)))
		l.runs = append(l.runs, older.runs...)
		return l, err
	}
	for root := earlier; root != ""; {
		spec, err := store.SpecRecord.Get(ctx, r, root)
		if err != nil {
			// Do not wrap the error. ErrNotFound would pass for work that was never done.
			return l, fmt.Errorf("read the earlier run %s: %s", root.RunID(), err.Error())
		}
		run, err := store.OrZero(r.Run(ctx, root))
		if err != nil {
			return l, err
		}
		if run.Begun {
			l.runs = append(l.runs, run)
		}
		root = spec.Continues
	}
	return l, nil
}

// child returns the lineage of the child with the given name.
func (l Lineage) child(ctx context.Context, name string) (Lineage, error) {
	child := Lineage{reader: l.reader}
	for _, run := range l.runs {
		if err := child.addTries(ctx, run.Key, name, ""); err != nil {
			return child, err
		}
	}
	return child, nil
}

// addTries adds a parent's tries at the child with a name, up to the one with the key end.
func (l *Lineage) addTries(ctx context.Context, parent runid.Key, name string, end runid.Key) error {
	newest := len(l.runs)
	for retries := 0; ; retries++ {
		key := parent.Child(runid.TryName(runid.WithoutTries(name), retries))
		run, err := store.OrZero(l.reader.Run(ctx, key))
		if err != nil || run.Key == "" || key == end {
			return err
		}
		if run.Begun {
			l.runs = slices.Insert(l.runs, newest, run)
		}
	}
}

// driver returns the name of the driver of the newest run, which must exist.
func (l Lineage) driver(ctx context.Context) (string, error) {
	snapshot, err := store.SnapshotRecord.Get(ctx, l.reader, l.runs[0].Key)
	return snapshot.Driver, err
}

// newest returns the first value that find gives for a run of the lineage. find returns
// [store.ErrNotFound] to pass over a run, and so does newest if it passes over all of them.
func newest[T any](l Lineage, find func(store.Run) (T, error)) (none T, _ error) {
	for _, run := range l.runs {
		if value, err := find(run); !errors.Is(err, store.ErrNotFound) {
			return value, err
		}
	}
	return none, store.ErrNotFound
}
