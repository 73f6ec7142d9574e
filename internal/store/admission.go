package store

import (
	"context"
	"time"

	"github.com/belay/belay/internal/runid"
)

// AdmissionSlot is a call's place under the admission limit of its tree.
type AdmissionSlot struct {
	Run runid.Key
	// Step names the call within its run.
	Step string
	// Slots is the limit.
	Slots int
	// Held says that the call is live. Otherwise it waits.
	Held bool
	// LeaseUntil is when the ticket stops counting. It keeps its place, in case
	// its call comes back.
	LeaseUntil time.Time
}

// Admitted returns the tickets of a run's tree that are held, followed by the
// oldest waiting ones for which there is room.
func (r Reader) Admitted(ctx context.Context, key runid.Key) ([]AdmissionSlot, error) {
	return all(ctx, r, func(t *AdmissionSlot) []any { return []any{&t.Run, &t.Step, &t.Slots, &t.Held} },
		`SELECT run_key, step, slots, held FROM (
			SELECT *, ROW_NUMBER() OVER (ORDER BY held DESC, place) AS turn FROM tickets WHERE root_key = $1 AND lease_until > $2
		) AS queue WHERE held OR turn <= slots ORDER BY turn`, key.Root(), asMicros{new(Now())})
}

// PutAdmissionSlot stores a ticket of the transaction's run. A new one goes to the back
// of the queue.
func (tx *RunTx) PutAdmissionSlot(ctx context.Context, t AdmissionSlot) error {
	return tx.exec(ctx, `INSERT INTO tickets
		VALUES ($1, $2, $3, $4, $5, $6, (SELECT COALESCE(MAX(place), 0) + 1 FROM tickets WHERE root_key = $1))
		ON CONFLICT (run_key, step) DO UPDATE SET held = excluded.held, lease_until = excluded.lease_until`,
		tx.Run.Key.Root(), tx.Run.Key, t.Step, t.Slots, t.Held, asMicros{&t.LeaseUntil})
}

// DropAdmissionSlots removes the ticket of one step of the transaction's run, or with ""
// all of the run's.
func (tx *RunTx) DropAdmissionSlots(ctx context.Context, step string) error {
	return tx.exec(ctx, `DELETE FROM tickets WHERE run_key = $1 AND $2 IN ('', step)`, tx.Run.Key, step)
}
