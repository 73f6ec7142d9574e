package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// paceSlack is how early a call may take its turn. It lets a short burst through,
// and spares history a timer for a wait that is hardly longer than setting one.
const paceSlack = time.Second

// pace holds a call to its provider's rate. The call takes a turn once, and the
// workflow sleeps until then, so that waiting holds no worker slot and no budget.
func (a *attempt) pace(ctx context.Context) error {
	provider, _, _ := providers.Split(a.target.Name)
	perMinute := a.config.RequestsPerMinute[provider]
	if perMinute == 0 {
		return nil
	}
	// After a failure the provider gets another request, which needs its own turn.
	record := stepRecord[time.Time](a.op, fmt.Sprint("turn/", a.part, "/", a.state.Candidate, "/", a.state.Failures, "/", a.state.Overflowed,
		"/", a.state.Rejections, "/", a.state.OutputTokens))
	var turn time.Time
	if err := a.update(ctx, func(tx *store.RunTx) (err error) {
		if turn, err = record.Get(ctx, tx.Reader, a.run.Key); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if turn, err = tx.TakeTurn(ctx, provider, store.Now(), time.Minute/time.Duration(perMinute)); err != nil {
			return err
		}
		return record.Put(ctx, tx.Tx, a.run.Key, turn)
	}); err != nil {
		return err
	}
	if wait := time.Until(turn); wait > paceSlack {
		return &wire.Wait{Provider: provider, Timeout: wait}
	}
	return nil
}
