package toolcall

import (
	"context"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// sleep has the workflow wait until a time, or until the run is steered.
func (c *call) sleep(ctx context.Context, until time.Time) error {
	a := c.attempt
	steering, err := a.Store.QueuedInputs(ctx, a.Run.Key, wire.SignalSteer)
	if err != nil {
		return err
	}
	// The workflow's timer decides when the time is up, in case this worker's clock is behind.
	isOver := a.Expired || !until.After(time.Now())
	if !isOver && len(steering) == 0 {
		return &wire.Wait{
			Request: wire.SleepName(c.ID), Sleeps: true, Timeout: max(time.Until(until), time.Millisecond),
			Subject: "until " + until.UTC().Format(time.RFC3339),
		}
	}
	text := "The wait is over."
	if !isOver {
		text = "The wait ended early, because the user has sent a message."
	}
	text += " It is now " + time.Now().UTC().Format(time.RFC3339) + "."
	return a.Update(ctx, func(tx *store.RunTx) error { return c.record(ctx, tx, harness.Output{Text: text}, false) })
}
