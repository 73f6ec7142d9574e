package step

import (
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// Reservation returns the key under which the step reserves budget; see package
// ledger. A step makes one model call at a time, so it needs only one key, and each
// attempt finds whatever the attempt before it left reserved.
func (a *Attempt) Reservation() string { return ReservationPrefix(a.Run.Key) + a.Step }

// ReservationPrefix is the start of the keys of all of a run's reservations.
func ReservationPrefix(run runid.Key) string { return run.RunID() + "#" }

// ChargeReservation ends a reservation, if there is one, and returns what it charged.
// With nil usage it charges all that was reserved.
func ChargeReservation(tx *store.RunTx, reservation string, usage *model.Usage) (model.Usage, budgets.Money) {
	charged, cost := tx.Ledger.ChargeReservation(reservation, usage)
	tx.Run.Usage = tx.Run.Usage.Add(charged)
	return charged, cost
}
