package turn

import (
	"context"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

// admitRun counts a root run among its owner's runs at once, or pauses it until there is room.
func admitRun(ctx context.Context, w *runenv.Worker, a *step.Attempt) error {
	quotas := w.Quotas.For(a.Run.Identity.Tenant, a.Run.Identity.User)
	if len(quotas) == 0 || a.Run.Key.Depth() > 0 {
		return nil
	}
	return a.Update(ctx, func(tx *store.RunTx) error {
		if tx.Ledger.HoldsQuota {
			return nil
		} else if tx.Run.Status == harness.Cancelling {
			return step.Cancelled()
		}
		standings, err := tx.LockQuotas(ctx, quotas)
		if err != nil {
			return err
		}
		for _, s := range standings {
			if limit := s.Quota.RunsAtOnce; limit != nil && s.Runs >= *limit {
				spec, err := store.SpecRecord.Get(ctx, tx.Reader, tx.Run.Key)
				if err != nil {
					return err
				}
				// The workflow has no timer for the deadline until the run has begun.
				if spec.Timeout > 0 && time.Since(a.Run.CreatedAt) >= spec.Timeout {
					return &step.Ending{Status: harness.Cancelled, Reason: harness.ReasonDeadlineExceeded, Message: "the run reached its deadline while it waited for a place among the runs at once"}
				}
				return step.PauseForQuota(a, spec, step.Stop(harness.ReasonQuotaExceeded,
					"%s may have %s at once; the run waits until another finishes", s.Owner(), english.Plural(*limit, "run", "")), 0)
			}
		}
		return tx.HoldQuota(ctx)
	})
}
