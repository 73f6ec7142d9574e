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
	"strings"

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
	l, path := Lineage{reader: r}, strings.TrimPrefix(string(key), string(key.Root()))
	for root := earlier; root != ""; {
		spec, err := store.SpecRecord.Get(ctx, r, root)
		if err != nil {
			// Do not wrap the error. ErrNotFound would pass for work that was never done.
			return l, fmt.Errorf("read the earlier run %s: %s", root.RunID(), err.Error())
		}
		if err := l.add(ctx, root+runid.Key(path)); err != nil {
			return l, err
		}
		root = spec.Continues
	}
	return l, nil
}

// child returns the lineage of the child with the given name.
func (l Lineage) child(ctx context.Context, name string) (Lineage, error) {
	child := Lineage{reader: l.reader}
	for _, run := range l.runs {
		if err := child.add(ctx, run.Key.Child(name)); err != nil {
			return child, err
		}
	}
	return child, nil
}

func (l *Lineage) add(ctx context.Context, key runid.Key) error {
	run, err := store.OrZero(l.reader.Run(ctx, key))
	if run.Begun {
		l.runs = append(l.runs, run)
	}
	return err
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
