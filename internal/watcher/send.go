package watcher

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/journal"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

const (
	firstSendRetry = 5 * time.Second
	firstReconcile = 15 * time.Second
)

// send takes one digest through the journal.
type send struct {
	engine *Engine
	watch  store.Watch
	digest watch.Digest
	byHand bool

	destination watch.Destination
	// claimed is the open digest as claim left it, until dispatch uses it up.
	claimed *store.OpenDigest
	// tookSlot says that the last claim took a slot that it may give back.
	tookSlot   bool
	dispatches int
	delivered  wire.Delivered
}

func (s *send) perform(ctx context.Context) (wire.Delivered, error) {
	e := s.engine
	d, err := e.open(ctx, s.watch)
	if err != nil {
		err = s.update(ctx, func(tx *store.WatchTx) error { s.postpone(&tx.W, err); return nil })
		return s.delivered, err
	}
	s.destination = d.Notify

	effect := journal.Effect[*store.WatchTx, string]{
		Key: s.digest.ID, Owner: string(s.watch.Key), Hash: s.digest.ID, Lease: e.Lease,
		Transact: s.update,
		OnStart:  func(_ context.Context, tx *store.WatchTx) error { return s.claim(&tx.W) },
		Run:      s.dispatch,
		OnConfirm: func(ctx context.Context, tx *store.WatchTx, action string) error {
			if action == "sent" {
				tx.W.Sends.Last = e.Now()
			}
			s.delivered = wire.Delivered{Sent: true}
			return e.close(ctx, tx, action, "")
		},
		OnUnknown: func(ctx context.Context, tx *store.WatchTx, cause error) error {
			e.report(&tx.W, PartSend, fmt.Errorf(`digest %s may or may not have arrived, and newer ones wait: look for it, then run "belay watch resolve %s --as happened", or --as retry (%w)`,
				s.digest.ID, s.digest.Watch, cause))
			return e.log(ctx, tx, "unknown", s.digest.ID, "")
		},
	}
	// A new destination knows nothing of a send to the old one.
	if open := s.watch.Digest; open.Via == "" || open.Via == via(s.watch) {
		effect.Repeatable = s.repeatable()
		if _, ok := s.destination.(watch.Reconciler); ok {
			effect.Reconcile = s.reconcile
		}
	}

	switch err := effect.Perform(ctx); {
	case err == nil:
		s.delivered.More = true
	case errors.Is(err, errStale):
		return wire.Delivered{}, errStale
	case errors.Is(err, journal.ErrUnknown):
		if now := e.Now(); effect.Reconcile != nil {
			s.delivered.Due = nextReconcile(s.watch.Digest.Dispatched, now)
		}
	case !errors.Is(err, harness.ErrNotApplied) || ctx.Err() != nil:
		return wire.Delivered{}, err
	}
	return s.delivered, nil
}

// nextReconcile doubles the wait each time. Every wake arrives at the same
// moments, so they share one timer.
func nextReconcile(dispatched, now time.Time) time.Time {
	wait := firstReconcile
	for !dispatched.Add(wait).After(now) && wait < 48*time.Hour {
		wait *= 2
	}
	if due := dispatched.Add(wait); due.After(now) {
		return due
	}
	return time.Time{}
}

// update runs f under the watch's lock, if the digest is still its open one.
func (s *send) update(ctx context.Context, f func(*store.WatchTx) error) error {
	return s.engine.Store.UpdateWatch(ctx, s.watch.Key, func(tx *store.WatchTx) error {
		if tx.W.Digest == nil || tx.W.Digest.ID != s.digest.ID {
			return errors.Join(errStale, journal.ErrOwnerGone)
		}
		return f(tx)
	})
}

func (s *send) repeatable() bool {
	repeater, ok := s.destination.(watch.Repeater)
	return ok && repeater.Repeatable()
}

func via(w store.Watch) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(append([]byte(w.Spec.Notify.Type), w.Spec.Notify.Options...)))
}

// claim is the last check before a dispatch, and takes the day's slot for it.
func (s *send) claim(w *store.Watch) error {
	now, digest := s.engine.Now(), w.Digest
	if _, hold := nextDelivery(*w, now, s.byHand); hold != "" || w.State != watch.Active || w.Spec.Version != s.watch.Spec.Version {
		return errStale
	}
	today := max(w.Spec.Rules.Day(now), w.Sends.Day)
	if s.tookSlot = digest.Slot != today; s.tookSlot {
		w.Sends.Count, w.Sends.Day, digest.Slot = w.Sends.On(today)+1, today, today
	}
	if digest.Via != via(*w) {
		digest.Via, digest.Note = via(*w), ""
	}
	digest.Attempts++
	digest.Dispatched, w.Sends.Last = now, now
	s.claimed, s.watch.Digest = new(*digest), new(*digest)
	return nil
}

func (s *send) dispatch(ctx context.Context, _ string) (string, error) {
	// The journal repeats a repeatable effect without asking OnStart.
	if s.claimed == nil {
		if err := s.update(ctx, func(tx *store.WatchTx) error { return s.claim(&tx.W) }); errors.Is(err, errStale) {
			return "", watch.NotSent(err)
		} else if err != nil {
			return "", err
		}
	}
	claimed := *s.claimed
	s.claimed = nil
	s.dispatches++

	failure := s.sendIfAllowed(ctx, claimed)
	unsent := errors.Is(failure, harness.ErrNotApplied)
	// Where repeating is safe, a doubt is worth one more try now and others
	// later, and never a person's time.
	if failure == nil || !unsent && (!s.repeatable() || s.dispatches == 1) {
		return "sent", failure
	}
	err := s.update(ctx, func(tx *store.WatchTx) error {
		if tx.W.Digest.Attempts != claimed.Attempts {
			return nil
		}
		if unsent && s.tookSlot {
			tx.W.Sends.Count--
			tx.W.Digest.Slot = ""
		}
		s.postpone(&tx.W, failure)
		return nil
	})
	return "", errors.Join(watch.NotSent(failure), err)
}

// sendIfAllowed asks the worker again, since an earlier dispatch or a
// reconciliation may have taken minutes.
func (s *send) sendIfAllowed(ctx context.Context, claimed store.OpenDigest) error {
	if _, err := s.engine.open(ctx, s.watch); err != nil {
		return watch.NotSent(err)
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return s.destination.Send(ctx, s.engine.env(s.watch), s.delivery(claimed))
}

// postpone records a failure after which the digest is tried again.
func (s *send) postpone(w *store.Watch, failure error) {
	s.engine.report(w, PartSend, failure)
	w.Digest.Wait = s.engine.backOff(w.Digest.Wait, firstSendRetry, failure)
	s.delivered.Due, _ = nextDelivery(*w, s.engine.Now(), false)
}

func (s *send) reconcile(ctx context.Context, _ string) (string, error) {
	// The note may have been saved since this attempt read the watch.
	w, err := s.engine.Store.Watch(ctx, s.watch.Key)
	if err != nil {
		return "", err
	}
	if w.Digest == nil || w.Digest.ID != s.digest.ID || w.Digest.Via != via(s.watch) {
		return "", errors.Join(errStale, journal.ErrOwnerGone)
	}
	s.watch.Digest = w.Digest
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return "reconciled", s.destination.(watch.Reconciler).Reconcile(ctx, s.engine.env(s.watch), s.delivery(*w.Digest))
}

func (s *send) delivery(open store.OpenDigest) watch.Delivery {
	return watch.Delivery{Digest: s.digest, Dispatched: open.Dispatched, Note: open.Note,
		SaveNote: func(ctx context.Context, note string) error {
			return s.update(ctx, func(tx *store.WatchTx) error {
				if tx.W.Digest.Attempts != open.Attempts || tx.W.Digest.Note != "" {
					return errors.New("the digest has a note already, or another attempt has taken it")
				}
				tx.W.Digest.Note = note
				return nil
			})
		}}
}
