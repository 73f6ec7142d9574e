package belay

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/internal/store"
)

// ResumeWithCurrentHarness is [Run.Resume] for a run whose saved harness no longer works,
// such as one that names an MCP server that a deploy has removed. At its next step, the run
// takes the harness of the same name that its worker has now. So do the other open runs of
// its tree.
//
// The run keeps its conversation, settings, budget and driver. It gets the current
// instructions, models, abilities and policies, and only the grants that both the saved
// harness and the current one allow. A run that was started with a [Request.Definition]
// cannot be moved, because that harness is not the worker's.
func (r *Run) ResumeWithCurrentHarness(ctx context.Context, options ...InputOption) error {
	root := r.key.Root()
	spec, err := store.SpecRecord.Get(ctx, r.client.store.Reader, root)
	if err != nil {
		return err
	}
	if spec.Manifest != nil {
		return fmt.Errorf("the harness %q came with the run's request, so no worker has a current one: "+
			"cancel the run, and continue it with the harness that you want", spec.Harness)
	}
	if err := r.client.store.UpdateRun(ctx, root, func(tx *store.RunTx) error { return outdateHarnesses(ctx, tx) }); err != nil {
		return err
	}
	return r.Resume(ctx, options...)
}

// outdateHarnesses marks the saved harness of a run, and those of its descendants, for the
// workers to replace. It leaves finished runs as they are.
func outdateHarnesses(ctx context.Context, tx *store.RunTx) error {
	key := tx.Run.Key
	snapshot, err := store.SnapshotRecord.Get(ctx, tx.Reader, key)
	if errors.Is(err, store.ErrNotFound) || tx.Run.Status.Finished() {
		return nil // A run that has not begun follows the worker's harness anyway.
	} else if err != nil {
		return err
	}
	snapshot.Outdated = true
	tx.Run.HarnessMoves++
	if err := store.SnapshotRecord.Put(ctx, tx.Tx, key, snapshot); err != nil {
		return err
	}
	children, err := tx.OpenChildren(ctx, key)
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := tx.With(ctx, child.Key, func(tx *store.RunTx) error { return outdateHarnesses(ctx, tx) }); err != nil {
			return err
		}
	}
	return nil
}
