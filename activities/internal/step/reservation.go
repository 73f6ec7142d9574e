package step

import (
	"context"
	"fmt"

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
// With nil usage it charges an estimate of what the call had used.
func ChargeReservation(tx *store.RunTx, reservation string, usage *model.Usage) (model.Usage, budgets.Money) {
	charged, cost := tx.Ledger.ChargeReservation(reservation, usage)
	tx.Run.Usage = tx.Run.Usage.Add(charged)
	return charged, cost
}

// WriteOff ends the reservation that a lost attempt at the step has left, if there is
// one, and charges an estimate of what that attempt had used.
func (a *Attempt) WriteOff(ctx context.Context, tx *store.RunTx) error {
	lost, ok := tx.Ledger.Reservations[a.Reservation()]
	if !ok {
		return nil
	}
	estimate := tx.Ledger.WriteOff(a.Reservation())
	tx.Run.Usage = tx.Run.Usage.Add(estimate)
	return writeOffRecord(a, lost.Attempt).Put(ctx, tx.Tx, a.Run.Key, &estimate)
}

// UndoWriteOff refunds the estimate at which this attempt was written off, so that the
// attempt can charge what it knows instead. It reports whether there was one to refund.
func (a *Attempt) UndoWriteOff(ctx context.Context, tx *store.RunTx, modelName string, price budgets.Price) (bool, error) {
	record := writeOffRecord(a, a.ID.Order())
	estimate, err := store.OrZero(record.Get(ctx, tx.Reader, a.Run.Key))
	if err != nil || estimate == nil {
		return false, err
	}
	tx.Ledger.Refund(modelName, *estimate, price)
	tx.Run.Usage.InputTokens -= estimate.InputTokens
	tx.Run.Usage.OutputTokens -= estimate.OutputTokens
	return true, record.Put(ctx, tx.Tx, a.Run.Key, nil)
}

// writeOffRecord holds the estimate that a lost attempt was charged, until it is refunded.
func writeOffRecord(a *Attempt, attempt []int) store.Record[*model.Usage] {
	return Record[*model.Usage](a, fmt.Sprint("written-off/", attempt))
}
