package graphrun

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// graphCache is a worker's copy of a run's graph state. It saves reading the whole log in
// each activity, so a node costs the same in a graph of any size.
type graphCache struct {
	mu    sync.Mutex
	state *graphstate.State
}

// readState calls f with the run's current state, which f must not keep. If f fails, the
// state may be ahead of the store, so the worker forgets it.
func readState(ctx context.Context, env *runenv.Env, a *step.Attempt, f func(*graphstate.State) error) (err error) {
	cache := runenv.Cached[graphCache](env)
	cache.mu.Lock()
	defer cache.mu.Unlock()
	s := cache.state
	cache.state = nil
	if s == nil {
		s, err = graphstate.Load(ctx, a.Store.Reader, a.Run)
	} else {
		err = s.CatchUp(ctx, a.Store.Reader, a.Run)
	}
	if err != nil {
		return err
	}
	if err := f(s); err != nil {
		return err
	}
	cache.state = s
	return nil
}

// updateState is like readState, but calls f in a transaction, so that f can append to the log.
func updateState(ctx context.Context, env *runenv.Env, a *step.Attempt, f func(*store.RunTx, *graphstate.State) error) error {
	return readState(ctx, env, a, func(s *graphstate.State) error {
		return a.Update(ctx, func(tx *store.RunTx) error {
			if err := s.CatchUp(ctx, tx.Reader, a.Run); err != nil {
				return err
			}
			return f(tx, s)
		})
	})
}

// patchRecord holds the changes that a nested graph or a repeat gives its parent.
const patchRecord store.Record[store.State] = "graph/patch"

// gravityRecord holds what a nested graph or a repeat that has failed tells its parent.
const gravityRecord store.Record[schedule.Gravity] = "graph/gravity"

// failWith returns the error that ends a run, after storing the gravity of its failure.
func failWith(ctx context.Context, a *step.Attempt, gravity schedule.Gravity, failure error) error {
	if gravity == (schedule.Gravity{}) {
		return failure
	}
	return cmp.Or(a.Update(ctx, func(tx *store.RunTx) error { return gravityRecord.Put(ctx, tx.Tx, a.Run.Key, gravity) }), failure)
}

func putPatch(ctx context.Context, tx *store.RunTx, record store.Record[store.State], patch graph.State) error {
	packed, err := tx.PackState(ctx, patch)
	if err != nil {
		return err
	}
	return record.Put(ctx, tx.Tx, tx.Run.Key, packed)
}

func loadPatch(ctx context.Context, a *step.Attempt, record store.Record[store.State], key runid.Key) (graph.State, error) {
	packed, err := record.Get(ctx, a.Store.Reader, key)
	if err != nil {
		return nil, err
	}
	return a.Store.UnpackState(ctx, a.Run, packed)
}

// copyOf returns a state that an application's code may change without harm to the cache.
func copyOf(state graph.State) graph.State {
	copied := make(graph.State, len(state))
	for key, value := range state {
		copied[key] = slices.Clone(value)
	}
	return copied
}
