package watcher

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// Deliver does the next step in delivering a watch's oldest pending events: it
// creates a digest, checks on its triage run, or sends it. The result tells the
// workflow whether and when to call Deliver again.
func (e *Engine) Deliver(ctx context.Context, wake wire.WatchWake) (wire.Delivered, error) {
	w, err := store.OrZero(e.Store.Watch(ctx, wake.Watch))
	if err != nil || w.State != watch.Active || w.Pending() == 0 {
		return wire.Delivered{}, err
	}
	delivered, err := e.deliver(ctx, w, wake.Cause == wire.ByUser)
	if errors.Is(err, errStale) {
		return wire.Delivered{More: true}, nil
	}
	// The next scheduled poll comes first, so the workflow need not set a timer.
	if delivered.Due.After(e.Now().Add(w.Spec.Rules.PollInterval)) {
		delivered.Due = time.Time{}
	}
	return delivered, err
}

func (e *Engine) deliver(ctx context.Context, w store.Watch, byHand bool) (wire.Delivered, error) {
	state, err := effectState(ctx, e.Store, w.Digest)
	if err != nil {
		return wire.Delivered{}, err
	}
	// The delivery rules hold back only a digest that is ready to be sent. If an
	// earlier send is unfinished, go on: finding out whether it arrived disturbs
	// nobody.
	if due, hold := nextDelivery(w, e.Now(), byHand); hold != "" && state == store.Prepared {
		return wire.Delivered{Due: due}, nil
	}
	if w.Digest == nil {
		if w, err = e.makeDigest(ctx, w.Key); err != nil {
			return wire.Delivered{}, err
		}
	}
	events, err := e.Store.PendingEvents(ctx, w, w.Digest.Events)
	if err != nil {
		return wire.Delivered{}, err
	} else if len(events) != w.Digest.Events {
		return wire.Delivered{}, errStale
	}
	digest := watch.Digest{ID: w.Digest.ID, Watch: w.Key.ID(), Events: events, Answer: w.Digest.Answer}
	if w.Digest.Triage {
		return e.triage(ctx, w, digest)
	}
	return (&send{engine: e, watch: w, digest: digest, byHand: byHand}).run(ctx)
}

// nextDelivery returns when the watch's open digest, or else its next one, may be
// sent, and the reason for any wait.
func nextDelivery(w store.Watch, now time.Time, ignoreBackoff bool) (time.Time, watch.Hold) {
	sends, from := w.Sends, now
	if digest := w.Digest; digest != nil {
		// The open digest has already waited for the cooldown. If it has already been
		// counted towards the daily cap, the cap must not block it either.
		sends.Last = time.Time{}
		if digest.Slot == sends.Day {
			sends.Count = 0
		}
		if digest.Wait.Until.After(now) && !ignoreBackoff {
			from = digest.Wait.Until
		}
	}
	due, hold := watch.NextDelivery(w.Spec.Rules, sends, from)
	if from.After(now) {
		hold = cmp.Or(hold, watch.HoldRetry)
	}
	return due, hold
}

// makeDigest creates the open digest from the oldest pending events. It does so
// only when the digest can be sent, so that all the mail from the quiet hours goes
// into one digest.
func (e *Engine) makeDigest(ctx context.Context, key wire.WatchKey) (made store.Watch, err error) {
	err = e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		w, now := &tx.W, e.Now()
		if _, hold := nextDelivery(*w, now, false); hold != "" || w.Digest != nil || w.State != watch.Active || w.Pending() == 0 {
			return errStale
		}
		events, err := tx.PendingEvents(ctx, *w, w.Spec.Rules.MaxPerDigest)
		if err != nil {
			return err
		}
		w.Digest = &store.OpenDigest{ID: digestID(digestScope(*w), events), Events: len(events), MadeAt: now}
		if w.Digest.Triage, err = e.reserveTriageRun(ctx, tx, events); err != nil {
			return err
		}
		made = *w
		return tx.ForgetEffects(ctx)
	})
	return made, err
}

// digestScope returns a string that differs for every digest of every watch, even
// if a watch is deleted and added again.
func digestScope(w store.Watch) string {
	return fmt.Sprintf("%s %d %d", w.Key, w.AddedAt.UnixMicro(), w.Done)
}

// closeDigest removes the open digest and its events from the watch, and logs the
// action.
func (e *Engine) closeDigest(ctx context.Context, tx *store.WatchTx, action, detail string) error {
	digest := tx.W.Digest
	tx.W.Digest = nil
	e.setProblem(&tx.W, PartSend, nil)
	if err := tx.Dequeue(ctx, digest.Events); err != nil {
		return err
	}
	return e.log(ctx, tx, action, digest.ID, detail+english.Plural(digest.Events, "event", ""))
}

type effects interface {
	Effect(ctx context.Context, key string) (store.Effect, error)
}

// effectState returns the journal's state for the send of a digest. A nil digest,
// or one that has never been sent, is Prepared.
func effectState(ctx context.Context, journal effects, digest *store.OpenDigest) (store.EffectState, error) {
	if digest == nil {
		return store.Prepared, nil
	}
	effect, err := store.OrZero(journal.Effect(ctx, digest.ID))
	return cmp.Or(effect.State, store.Prepared), err
}

// digestID derives a digest's ID from its events. The scope keeps the IDs distinct
// when two watches see the same events.
func digestID(scope string, events []watch.Event) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", scope)
	for _, event := range events {
		fmt.Fprintf(hash, "%q", event.ID)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}
