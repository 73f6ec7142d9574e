package changes

import (
	"context"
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
	if t.spec.WorktreeName() != "" && !t.worker.Worktree(t.spec).Exists() {
		return t.refuse(ctx, "the worktree of run %s is gone, as after a merge: use git to revert its commits", t.run.Key.RunID())
	}
	selected := t.selectToRevert(undos)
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
	if t.state.Skipped, err = t.folder.Apply(ctx, plan.Span); err != nil {
		return t.fail(ctx, err)
	}
	t.state.Paths = slices.DeleteFunc(plan.Paths, func(name string) bool { return slices.Contains(t.state.Skipped, name) })
	t.state.Changes.LeftOut, t.state.Changes.Incomplete = selected.allLeftOut(plan.LeftOut), selected.missing

	if t.Action == wire.Redo {
		undos = undos[:len(undos)-1]
	} else if plan.Before.Tree != plan.After.Tree {
		undos = append(undos, store.Undo{To: t.To, Span: plan.Span})
	}
	return t.finish(ctx, func(tx *store.RunTx) error { return store.UndosRecord.Put(ctx, tx.Tx, t.run.Key, undos) })
}

func (t *task) selectToRevert(undos []store.Undo) selection {
	if len(undos) == 0 && t.Action == wire.Redo {
		return selection{}
	} else if len(undos) == 0 {
		return t.between(t.To, math.MaxInt64)
	}
	latest := undos[len(undos)-1]
	if t.Action == wire.Redo {
		return selection{spans: []checkpoint.Span{latest.Span}}
	}
	return t.between(t.To, latest.To)
}
