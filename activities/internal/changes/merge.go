package changes

import (
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/internal/files/worktree"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// merge merges the run's branch into the folder that its worktree came from, and then removes both.
func (t *task) merge(ctx context.Context) error {
	if !t.spec.OwnWorktree {
		return t.refuse(ctx, "run %s has no worktree of its own, so there is nothing to merge", t.run.Key.RunID())
	}
	own := t.worker.Worktree(t.spec)
	// Into is stored once the merge is done, in case a crash interrupts the removal.
	if t.state.Into == "" {
		if user, err := t.openUser(ctx, own); err != nil {
			return err
		} else if user != "" {
			return t.refuse(ctx, "run %s is still working in that worktree: wait for it, or cancel it", user.RunID())
		}
		if err := own.Commit(ctx, t.commitMessage()); err != nil {
			return t.fail(ctx, err)
		}
		merged, err := own.Merge(ctx, "Merge "+t.commitMessage())
		switch {
		case errors.Is(err, worktree.ErrGone):
			return t.refuse(ctx, "the work of run %s has already been merged or discarded", t.run.Key.RunID())
		case err != nil:
			return t.fail(ctx, err)
		}
		t.state.Branch, t.state.Into, t.state.Paths = worktree.Branch(own.Name), merged.Into, merged.Paths
		if len(merged.Conflicts) > 0 {
			t.state.Conflicts, t.state.Changes.Worktree = merged.Conflicts, own.Top()
			return t.finish(ctx, nil)
		}
		if err := t.save(ctx, nil); err != nil {
			return err
		}
	}
	if _, err := own.Remove(ctx); err != nil {
		return t.fail(ctx, errors.Join(errors.New("the branch is merged, but it or its worktree could not be removed"), err))
	}
	return t.finishReview(ctx)
}

// discard removes the worktrees and branches of the run and of its descendants.
func (t *task) discard(ctx context.Context) error {
	keys, err := t.worker.Store.Subtree(ctx, t.run.Key)
	if err != nil {
		return err
	}
	var worktrees []worktree.Worktree
	for _, key := range keys {
		spec, err := store.SpecRecord.Get(ctx, t.worker.Store.Reader, key)
		if err != nil {
			return err
		}
		if !spec.OwnWorktree {
			continue
		}
		own := t.worker.Worktree(spec)
		if user, err := t.openUser(ctx, own); err != nil {
			return err
		} else if user != "" {
			return t.refuse(ctx, "run %s is still working in the worktree %s: wait for it, or cancel it", user.RunID(), own.Top())
		}
		worktrees = append(worktrees, own)
	}
	if len(worktrees) == 0 {
		return t.refuse(ctx, "run %s has no worktree: to take back its changes, undo it", t.run.Key.RunID())
	}
	t.state.Deleted = map[string]string{}
	for _, own := range slices.Backward(worktrees) {
		tip, err := own.Remove(ctx)
		if err != nil {
			return t.fail(ctx, err)
		}
		if tip != "" {
			t.state.Deleted[worktree.Branch(own.Name)] = tip
		}
	}
	return t.finishReview(ctx)
}

// finishReview ends a task that has removed the run's branch, and takes the run out of the inbox.
func (t *task) finishReview(ctx context.Context) error {
	return t.finish(ctx, func(tx *store.RunTx) error { return tx.SetAwaitsReview(ctx, false) })
}

// openUser returns an unfinished run that works in a worktree, such as a later turn of the
// conversation, or "" if there is none.
func (t *task) openUser(ctx context.Context, w worktree.Worktree) (runid.Key, error) {
	keys, err := t.worker.Store.OpenRunsIn(ctx, t.run.Workspace)
	for _, key := range keys {
		spec, err := store.SpecRecord.Get(ctx, t.worker.Store.Reader, key)
		if err != nil || slices.Contains(spec.Worktrees, w.Name) {
			return key, err
		}
	}
	return "", err
}
