package runenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// renewSnapshot replaces a run's outdated snapshot with one of this worker's current harness.
// It returns the snapshot that is stored, which another worker may have renewed first.
func (w *Worker) renewSnapshot(ctx context.Context, key runid.Key, s, parent Setup) (stored store.HarnessSnapshot, err error) {
	current, err := w.currentSnapshot(ctx, key, s, parent)
	if ending, ok := errors.AsType[*step.Ending](err); ok {
		// The run must not end for a move that another worker, or the next deploy, could make.
		return stored, Unable(step.Invalid("the run cannot move to the current harness %q: %s", s.Spec.Harness, ending.Message))
	} else if err != nil {
		return stored, err
	}
	err = w.Store.UpdateRun(ctx, key, func(tx *store.RunTx) (err error) {
		if stored, err = store.SnapshotRecord.Get(ctx, tx.Reader, key); err != nil || !stored.Outdated || tx.Run.Status.Finished() {
			return err
		}
		current.Driver, current.Grants = stored.Driver, stored.Grants.Intersect(current.Grants)
		stored = current
		if err := store.SnapshotRecord.Put(ctx, tx.Tx, key, stored); err != nil || s.Spec.Inherits {
			return err
		}
		return tx.Warn(ctx, fmt.Sprintf("the run has moved to the current harness %q", s.Spec.Harness))
	})
	return stored, err
}

// currentSnapshot returns the snapshot that a run would get if it began now, or the reason why
// the run could not go on with it.
func (w *Worker) currentSnapshot(ctx context.Context, key runid.Key, s, parent Setup) (_ store.HarnessSnapshot, err error) {
	saved := s.Snapshot
	s.Definition = parent.inheritedDefinition()
	if !s.Spec.Inherits {
		if s.Definition, err = w.definition(s.Spec, store.HarnessSnapshot{}); err != nil {
			return saved, err
		}
	}
	if driver := cmp.Or(s.Spec.Driver.Name, s.Driver()); cmp.Or(driver, wire.AgentDriver) != cmp.Or(saved.Driver, wire.AgentDriver) {
		return saved, step.Invalid("it has another driver than the one that the run began with")
	}
	if s.Snapshot, err = w.snapshot(ctx, s, parent); err != nil {
		return saved, err
	}
	account, err := w.Store.Ledger(ctx, key)
	if err != nil {
		return saved, err
	}
	return s.Snapshot, w.checkModels(s.Snapshot.Models, account.Limits)
}
