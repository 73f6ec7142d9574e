package changes

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/belay/belay/internal/files/checkpoint"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// revert does an undo or a redo. An undo reverts the spans of the run's calls, and a redo the
// span of the latest undo. The plan is stored before the first file is touched, so the attempt
// that follows a crash carries out the same plan.
func (t *task) revert(ctx context.Context) error {
	undos, err := store.OrZero(store.UndosRecord.Get(ctx, t.worker.Store.Reader, t.run.Key))
	if err != nil {
		return err
	}
	if t.spec.WorktreeName() != "" && !t.worker.Worktree(t.spec).ExistsSince(t.run.FinishedAt) {
		return t.refuse(ctx, "the worktree of run %s is gone, as after a merge: use git to revert its commits", t.run.Key.RunID())
	}
	selected, err := t.selectToRevert(ctx, undos)
	if err != nil {
		return err
	}
	if len(selected.spans) == 0 {
		return t.finish(ctx, nil)
	}

	if t.state.Plan == nil {
		plan, err := t.folder.PlanRevert(ctx, selected.spans)
		if err != nil {
			return t.fail(ctx, err)
		}
		if len(plan.Conflicts) > 0 && !t.Force {
			t.state.Conflicts = plan.Conflicts
			return t.finish(ctx, nil)
		}
		t.state.Plan = &plan
		if err := t.save(ctx, nil); err != nil {
			return err
		}
	}
	plan := *t.state.Plan
	if t.state.Skipped, err = t.folder.Apply(ctx, plan.Span); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		// No more calls count as undone than before, and a redo takes back the part that was done.
		t.state.Failure = fmt.Sprintf("it stopped part-way: %v; mend that and try again, or take that part back with a redo", err)
		undos = append(undos, store.Undo{To: undoneAfter(undos), Span: plan.Span})
		return t.finish(ctx, func(tx *store.RunTx) error { return store.UndosRecord.Put(ctx, tx.Tx, t.run.Key, undos) })
	}
	t.state.Paths = slices.DeleteFunc(plan.Paths, func(name string) bool { return slices.Contains(t.state.Skipped, name) })
	t.state.Changes.LeftOut, t.state.Changes.Incomplete = selected.allLeftOut(plan.LeftOut), selected.missing
	return t.finish(ctx, func(tx *store.RunTx) error { return t.record(ctx, tx, undos, plan) })
}

// record updates the run's list of undos once a plan has been carried out.
func (t *task) record(ctx context.Context, tx *store.RunTx, undos []store.Undo, plan checkpoint.Plan) error {
	switch {
	case t.Action == wire.Redo:
		from := undoneAfter(undos)
		undos = undos[:len(undos)-1]
		if len(plan.Conflicts) > 0 {
			if err := store.ForcedRedoRecord.Put(ctx, tx.Tx, t.run.Key, store.Redo{From: from, To: undoneAfter(undos), Span: plan.Span}); err != nil {
				return err
			}
		}
	case plan.Before.Tree != plan.After.Tree:
		undos = append(undos, store.Undo{To: t.To, Span: plan.Span})
	}
	return store.UndosRecord.Put(ctx, tx.Tx, t.run.Key, undos)
}

// undoneAfter returns the event after which a run's calls are undone.
func undoneAfter(undos []store.Undo) int64 {
	if len(undos) == 0 {
		return math.MaxInt64
	}
	return undos[len(undos)-1].To
}

func (t *task) selectToRevert(ctx context.Context, undos []store.Undo) (selected selection, _ error) {
	if t.Action == wire.Redo {
		if len(undos) > 0 {
			selected.spans = []checkpoint.Span{undos[len(undos)-1].Span}
		}
		return selected, nil
	}
	selected = t.between(t.To, undoneAfter(undos))
	// If a forced redo brought some of these calls back, it is reverted in their place.
	redo, err := store.OrZero(store.ForcedRedoRecord.Get(ctx, t.worker.Store.Reader, t.run.Key))
	if redo.Before.Tree != "" && t.To <= redo.From && redo.To == undoneAfter(undos) {
		selected.spans = append(t.between(t.To, redo.From).spans, redo.Span)
	}
	return selected, err
}
