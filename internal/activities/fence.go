package activities

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/belay/belay/internal/store"
)

// ticket orders the attempts at a step.
type ticket struct {
	Resume   int `json:"resume"`
	Requeued int `json:"requeued,omitempty"`
	Attempt  int `json:"attempt"`
}

func (t ticket) rank() []int { return []int{t.Resume, t.Requeued, t.Attempt} }

func (t ticket) before(other ticket) bool { return slices.Compare(t.rank(), other.rank()) < 0 }

var (
	firstAttempt = ticket{Attempt: 1}
	// withdrawn comes after every attempt.
	withdrawn = ticket{Resume: math.MaxInt32}
)

var errSuperseded = errors.New("the step has gone on without this attempt")

// leaderRecord holds the ticket of the step's latest attempt that has written.
// The first, which is nearly always the only one, leaves it empty.
func (o *op) leaderRecord() store.Record[ticket] { return stepRecord[ticket](o, "leader") }

// lead refuses an attempt that thaws after its step has gone on, and shuts out
// those before this one.
func (o *op) lead(ctx context.Context, tx *store.RunTx) error {
	leader, err := store.OrZero(o.leaderRecord().Get(ctx, tx.Reader, o.run.Key))
	switch {
	case err != nil:
		return err
	case o.ticket.before(leader):
		return errSuperseded
	case o.ticket == leader || o.ticket == firstAttempt:
		return nil
	}
	return o.leaderRecord().Put(ctx, tx.Tx, o.run.Key, o.ticket)
}
