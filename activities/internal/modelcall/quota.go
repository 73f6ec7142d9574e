package modelcall

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/ledger"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// A model call is reserved against the quotas of its tenant and user in the transaction that
// reserves its budget, and by the same rules. The difference is that a quota comes back, so a call
// that does not fit pauses its run. So does a reply that was cut off because a quota had little left.

// quotaState is what a call remembers about quotas.
type quotaState struct {
	// LeastOutput is more than the output at which a quota has cut the reply off.
	LeastOutput int `json:"least_output,omitempty"`
	// Waiting is set while a quota pauses the call, and Waited is how long that has lasted. That
	// time does not count towards the limit on a pause for an outage.
	Waiting bool          `json:"waiting,omitempty"`
	Waited  time.Duration `json:"waited,omitempty"`
}

// fitQuotas lowers a reservation's output to what the quotas allow. A refusal is [ledger.ErrBusy],
// a [*ledger.QuotaError] or an ending.
func (c *call) fitQuotas(ctx context.Context, tx *store.RunTx, r *ledger.Reservation) (refusal, err error) {
	quotas := c.env.Worker.Quotas.For(tx.Run.Identity.Tenant, tx.Run.Identity.User)
	if len(quotas) == 0 {
		return nil, nil
	}
	for _, quota := range quotas {
		if c.model.Price == nil && (quota.CostPerDay != nil || quota.CostPerMonth != nil) {
			return step.Invalid("a quota limits this run's cost, but model %q has no price: set one in the harness or under prices", c.model.Name), nil
		}
	}
	if err := tx.HoldQuota(ctx); err != nil {
		return nil, err
	}
	standings, err := tx.LockQuotas(ctx, quotas)
	if err != nil {
		return nil, err
	}
	grant, refusal := ledger.FitQuotas(standings, *r, c.state.Quota.LeastOutput, time.Now())
	r.OutputTokens, c.quotaLimited = grant.OutputTokens, grant.MoreLater
	return refusal, nil
}

// noteQuotaWait updates how long a quota has paused the call, given the refusal of this attempt.
func (c *call) noteQuotaWait(refusal error) {
	quota := &c.state.Quota
	if quota.Waiting {
		quota.Waited = c.attempt.PausedFor
	}
	_, isRefused := errors.AsType[*ledger.QuotaError](refusal)
	quota.Waiting = isRefused || quota.Waiting && errors.Is(refusal, ledger.ErrBusy)
}

// awaitQuota returns the error that pauses the run until a quota's period ends.
func (c *call) awaitQuota(refusal *ledger.QuotaError) error {
	ending := step.Stop(harness.ReasonQuotaExceeded, "%v", refusal)
	if refusal.Until.IsZero() {
		return ending
	}
	return step.PauseForQuota(c.attempt, c.env.Spec, ending, time.Until(refusal.Until))
}

// retryWithQuota pays for a reply that a quota has cut off, and has the step run again.
func (c *call) retryWithQuota(ctx context.Context, usage *model.Usage) error {
	err := c.end(ctx, usage, func(ctx context.Context, tx *store.RunTx) error {
		c.releaseAndCharge(tx, usage)
		c.state.Quota.LeastOutput = c.request.MaxOutputTokens + 1
		return c.emitRetry(ctx, tx, harness.ModelRetry{Error: "the reply was cut off, because a quota ran out"})
	})
	if err != nil {
		return err
	}
	return &wire.Wait{}
}
