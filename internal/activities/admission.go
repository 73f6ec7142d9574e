package activities

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// A call that waits for admission is woken when its turn comes. In case that is
// lost with a worker it also looks for itself, at intervals that double. Each look
// adds to a history that cannot be shed while the call waits, so they become rare.
const (
	firstLook    = time.Second
	maxDoublings = 10
)

// maxWaitingNodes is how many nodes a graph runs beyond the admission limit. The
// looks of hundreds would fill its history within the hour.
const maxWaitingNodes = 32

// enter takes a slot under the admission limit for one live call, or returns a
// [*wire.Wait]. The caller leaves as soon as the call is over.
func (o *op) enter(ctx context.Context) (leave func(), err error) {
	ticket := store.Ticket{Run: o.run.Key, Step: o.step, Slots: cmp.Or(o.bound.spec.AdmissionLimit, o.slots)}
	if ticket.Slots == 0 {
		return func() {}, nil
	}
	look := firstLook << min(o.ticket.Resume, maxDoublings)
	if err := o.update(ctx, func(tx *store.RunTx) error {
		ticket.Held, ticket.LeaseUntil = false, time.Now().Add(look+2*o.config.HeartbeatTimeout)
		isOwn := func(t store.Ticket) bool { return t.Run == ticket.Run && t.Step == ticket.Step }
		admitted, err := tx.Admitted(ctx, o.run.Key)
		// An attempt that follows a crash takes over the slot of the one before.
		if err == nil && !slices.ContainsFunc(admitted, isOwn) {
			if err = tx.PutTicket(ctx, ticket); err == nil {
				admitted, err = tx.Admitted(ctx, o.run.Key)
			}
		}
		if ticket.Held = slices.ContainsFunc(admitted, isOwn); err != nil || !ticket.Held {
			return err
		}
		return o.renew(ctx, tx, ticket)
	}); err != nil {
		return nil, err
	}
	if !ticket.Held {
		o.callNext(ctx) // A call ahead of this one may have lost its waking.
		return nil, &wire.Wait{Turn: wire.TurnOf(o.step), Timeout: look}
	}
	return o.hold(context.WithoutCancel(ctx), ticket), nil
}

// stepAside gives up the place of a call that may have waited for admission and
// now cannot run, so that those behind it need not wait for its lease to end.
func (o *op) stepAside(ctx context.Context) {
	if o.ticket.Resume > 0 && cmp.Or(o.bound.spec.AdmissionLimit, o.slots) > 0 {
		o.dropTicket(ctx)
	}
}

// dropTicket can ignore an error, since the lease ends the ticket too.
func (o *op) dropTicket(ctx context.Context) {
	_ = o.transact(ctx, func(tx *store.RunTx) error { return tx.DropTickets(ctx, o.step) })
	o.callNext(ctx)
}

func (o *op) renew(ctx context.Context, tx *store.RunTx, ticket store.Ticket) error {
	ticket.LeaseUntil = time.Now().Add(2 * o.config.HeartbeatTimeout)
	return tx.PutTicket(ctx, ticket)
}

// hold renews a ticket until leave is called. Errors can be dropped here: the
// lease frees whatever they leave behind.
func (o *op) hold(ctx context.Context, ticket store.Ticket) (leave func()) {
	renewing, stop := context.WithCancel(ctx)
	stopped, key := make(chan struct{}), o.run.Key
	go func() {
		defer close(stopped)
		for {
			select {
			case <-renewing.Done():
				return
			case <-time.After(o.config.HeartbeatTimeout / 2):
				_ = o.store.UpdateRun(renewing, key, func(tx *store.RunTx) error {
					if tx.Run.Status.Finished() {
						return errFinished
					}
					return o.renew(renewing, tx, ticket)
				})
			}
		}
	}()
	return func() {
		stop()
		<-stopped
		ctx, cancel := context.WithTimeout(ctx, o.config.HeartbeatTimeout)
		defer cancel()
		o.dropTicket(ctx)
	}
}

// callNext has the workflow wake the calls whose turn has come.
func (o *op) callNext(ctx context.Context) {
	admitted, _ := o.store.Admitted(ctx, o.run.Key) // They also look for themselves.
	for _, ticket := range admitted {
		if !ticket.Held {
			o.callUp(ticket.Run, ticket.Step)
		}
	}
}

// callUp has the workflow tell a run that the turn of a step or a question has come.
func (o *op) callUp(run wire.Key, id string) {
	if turn := (wire.Settled{Request: wire.TurnOf(id), Owner: run}); !slices.Contains(o.wake, turn) {
		o.wake = append(o.wake, turn)
	}
}
