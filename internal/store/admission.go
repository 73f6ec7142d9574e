package store

import (
	"context"
	"time"

	"github.com/belay/belay/internal/runid"
)

// AdmissionSlot is a call's place in the queue for its tree's admission limit, which is
// the number of calls that may run at the same time.
type AdmissionSlot struct {
	Run runid.Key
	// Step names the call within its run.
	Step string
	// Slots is the admission limit.
	Slots int
	// Held is true while the call is running, and false while it waits.
	Held bool
	// LeaseUntil is when the slot expires. An expired slot does not count towards the
	// limit, but keeps its place in the queue in case its call is retried.
	LeaseUntil time.Time
}

// Admitted returns the slots of a run's tree whose calls may run: first the held ones,
// and then the oldest waiting ones for which there is room.
func (r Reader) Admitted(ctx context.Context, key runid.Key) ([]AdmissionSlot, error) {
	return all(ctx, r, func(slot *AdmissionSlot) []any { return []any{&slot.Run, &slot.Step, &slot.Slots, &slot.Held} },
		`SELECT run_key, step, slots, held FROM (
			SELECT *, ROW_NUMBER() OVER (ORDER BY held DESC, place) AS turn FROM tickets WHERE root_key = $1 AND lease_until > $2
		) AS queue WHERE held OR turn <= slots ORDER BY turn`, key.Root(), asMicros{new(Now())})
}

// PutAdmissionSlot stores a slot of the transaction's run. A new slot goes to the back
// of the queue.
func (tx *RunTx) PutAdmissionSlot(ctx context.Context, slot AdmissionSlot) error {
	return tx.exec(ctx, `INSERT INTO tickets
		VALUES ($1, $2, $3, $4, $5, $6, (SELECT COALESCE(MAX(place), 0) + 1 FROM tickets WHERE root_key = $1))
		ON CONFLICT (run_key, step) DO UPDATE SET held = excluded.held, lease_until = excluded.lease_until`,
		tx.Run.Key.Root(), tx.Run.Key, slot.Step, slot.Slots, slot.Held, asMicros{&slot.LeaseUntil})
}

// DropAdmissionSlots removes the slot of one step of the transaction's run. If step is
// empty, it removes all of the run's slots.
func (tx *RunTx) DropAdmissionSlots(ctx context.Context, step string) error {
	return tx.exec(ctx, `DELETE FROM tickets WHERE run_key = $1 AND $2 IN ('', step)`, tx.Run.Key, step)
}
