package toolcall

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

// A command goes on running when its worker restarts, and only a worker with the same state
// folder, its holder, can find out how it ends. On any other worker, the tool answers a
// reconciliation with [harness.ErrHandover]. The call is then offered to the workers again
// and again, until the holder is back and takes it. These offers are Temporal's retries, so
// they hold no worker and add nothing to the run's history. The holder may never come back, so
// after the worker's limit on absence the effect is unknown.
const offerInterval = 500 * time.Millisecond

// errHeldElsewhere leaves the effect executing, for another worker to reconcile.
var errHeldElsewhere = fmt.Errorf("waiting for the worker that started the call: %w", harness.ErrHandover)

// holderWait is a call's current wait for its holder.
type holderWait struct {
	Since time.Time `json:"since"`
	// Epoch is the effect's epoch when a worker last passed the call on. If an epoch is
	// skipped, the holder has had the call in between, and a new wait begins.
	Epoch int64 `json:"epoch"`
}

// awaitHolder returns errHeldElsewhere, or a plain error once the call has waited too long.
func (c *call) awaitHolder(ctx context.Context) error {
	a, limit := c.attempt, c.env.Worker.AbsenceLimit()
	record := store.Record[holderWait]("holder/" + c.ID)
	var wait holderWait
	err := a.Update(ctx, func(tx *store.RunTx) error {
		effect, err := tx.Effect(ctx, step.EffectKey(a.Run, c.ID))
		if err != nil {
			return err
		}
		if wait, err = store.OrZero(record.Get(ctx, tx.Reader, a.Run.Key)); err != nil {
			return err
		}
		if wait.Epoch != effect.Epoch-1 || wait.Since.IsZero() {
			wait.Since = store.Now()
			notice := fmt.Sprintf("the call to %s waits up to %v for the worker that started it to come back", c.Name, limit)
			if err := tx.Warn(ctx, notice); err != nil {
				return err
			}
		}
		wait.Epoch = effect.Epoch
		return record.Put(ctx, tx.Tx, a.Run.Key, wait)
	})
	if err == nil && time.Since(wait.Since) > limit {
		return fmt.Errorf("the worker that started it has been away for %v, and it may still be running there", limit)
	}
	return errors.Join(errHeldElsewhere, err)
}
