package activities

import (
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// reservation names the step's claim on the budget. A step makes one call at a
// time, so each of its attempts replaces what the one before left behind.
func (o *op) reservation() string { return reservationPrefix(o.run.Key) + o.step }

func reservationPrefix(key wire.Key) string { return key.RunID() + "#" }

// settle ends a reservation, if there is one, and returns what it charged: without
// usage, all that was reserved. The attempt that held it can write nothing more.
func settle(tx *store.RunTx, reservation string, usage *model.Usage) (model.Usage, budgets.Money) {
	charged, cost := tx.Ledger.Settle(reservation, usage)
	tx.Run.Usage = tx.Run.Usage.Add(charged)
	return charged, cost
}

// forfeit settles the call that this attempt, or an earlier one, has left without an end.
func (o *op) forfeit(tx *store.RunTx) { settle(tx, o.reservation(), nil) }

// charge pays for the tokens of an attempt that yields no reply.
func (a *attempt) charge(tx *store.RunTx, usage *model.Usage) {
	if usage != nil {
		tx.Ledger.Charge(*usage, a.target.price())
		tx.Run.Usage = tx.Run.Usage.Add(*usage)
	}
}

// chargeLate puts what a superseded attempt reports in the place of the estimate
// at which its successor wrote it off.
func (a *attempt) chargeLate(tx *store.RunTx, usage *model.Usage) {
	if usage != nil {
		tx.Ledger.Refund(a.inputTokens, a.target.price())
		tx.Run.Usage.InputTokens -= a.inputTokens
		a.charge(tx, usage)
	}
}
