package store

import (
	"context"
	"time"
)

// ReserveRateSlot reserves and returns the time at which the caller may send a request
// to a model provider. That is now, or spacing after the last time that any worker
// reserved, whichever is later.
func (tx *Tx) ReserveRateSlot(ctx context.Context, provider string, now time.Time, spacing time.Duration) (time.Time, error) {
	return one(ctx, tx.Reader, func(at *time.Time) []any { return []any{asMicros{at}} },
		`INSERT INTO provider_turns VALUES ($1, $2) ON CONFLICT (provider) DO UPDATE SET last_at =
		 CASE WHEN provider_turns.last_at + $3 > excluded.last_at THEN provider_turns.last_at + $3 ELSE excluded.last_at END
		 RETURNING last_at`, provider, asMicros{&now}, spacing.Microseconds())
}
