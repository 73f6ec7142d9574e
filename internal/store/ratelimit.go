package store

import (
	"context"
	"time"
)

// A provider's rate limit lets one request through in each interval. The calls that have to wait
// form a queue that serves tenants in turn: it is ordered in rounds, and each tenant has one call
// in a round. A tenant with a long backlog so delays another tenant's call by at most two rounds.
//
// A call does not own a time while it waits, because later calls of other tenants may pass it. It
// sleeps for as long as the calls ahead of it need, and then asks again.

const (
	// rateSlack is how long before its time a call may be sent. It lets a short burst through, and
	// saves the workflow a timer for a very short wait.
	rateSlack = time.Second
	// rateQueueGrace is how late a call may ask again before the others stop waiting for it.
	rateQueueGrace = 5 * time.Second
)

// RateTurn is one call's progress through a provider's queue.
type RateTurn struct {
	// ID identifies the call, and orders the calls of one round.
	ID string `json:"id"`
	// Round is zero until the call first asks. A call that was dropped from the queue for
	// being late comes back to the same round.
	Round int64 `json:"round,omitempty"`
	// Granted is set once the call may be sent.
	Granted bool `json:"granted,omitempty"`
}

// TakeRateTurn grants a call its turn, or returns how long it should wait before it asks again.
func (tx *Tx) TakeRateTurn(ctx context.Context, provider, tenant string, turn *RateTurn, now time.Time, interval time.Duration) (wait time.Duration, _ error) {
	// The update changes nothing, but locks the provider's row and with it the queue.
	last, err := one(ctx, tx.Reader, func(at *time.Time) []any { return []any{asMicros{at}} },
		`INSERT INTO provider_turns VALUES ($1, 0) ON CONFLICT (provider) DO UPDATE SET last_at = provider_turns.last_at RETURNING last_at`, provider)
	if err != nil {
		return 0, err
	}
	if err := tx.exec(ctx, `DELETE FROM rate_queue WHERE provider = $1 AND (id = $2 OR expires_at < $3)`, provider, turn.ID, asMicros{&now}); err != nil {
		return 0, err
	}
	if turn.Round == 0 {
		// A call never joins the round that is being served, which could then last for ever.
		turn.Round, err = one(ctx, tx.Reader, plainColumn[int64], `SELECT 1 + COALESCE(MAX(CASE WHEN tenant = $2 THEN round END), MIN(round), 0)
			FROM rate_queue WHERE provider = $1`, provider, tenant)
		if err != nil {
			return 0, err
		}
	}
	ahead, err := one(ctx, tx.Reader, plainColumn[int64], `SELECT COUNT(*) FROM rate_queue WHERE provider = $1 AND (round, id) < ($2, $3)`,
		provider, turn.Round, turn.ID)
	if err != nil {
		return 0, err
	}

	next := now.Add(max(last.Add(interval).Sub(now), 0))
	due := next.Add(time.Duration(ahead) * interval)
	if due.Sub(now) <= rateSlack {
		turn.Granted = true
		return 0, tx.exec(ctx, `UPDATE provider_turns SET last_at = $2 WHERE provider = $1`, provider, asMicros{&next})
	}
	return due.Sub(now), tx.exec(ctx, `INSERT INTO rate_queue VALUES ($1, $2, $3, $4, $5)`,
		provider, turn.ID, tenant, turn.Round, asMicros{new(due.Add(rateQueueGrace))})
}
