package watcher

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

const (
	firstSendRetry = 5 * time.Second
	firstReconcile = 15 * time.Second
	// maxResends limits the copies that a receiver gets if it fails after taking each one.
	maxResends = 3
)

// send is one attempt by a worker to send a digest through the effect journal.
type send struct {
	engine *Engine
	watch  store.Watch
	digest watch.Digest
	byHand bool

	destination watch.Destination
	// attempt is a copy of the open digest, taken by beginAttempt. dispatch clears it,
	// so that every dispatch needs a new call to beginAttempt.
	attempt *store.OpenDigest
	// countedToday is set if the last beginAttempt added the digest to the day's
	// count. If the send certainly fails, the count is reduced again.
	countedToday bool
	dispatches   int
	delivered    wire.Delivered
}

func (s *send) run(ctx context.Context) (wire.Delivered, error) {
	e := s.engine
	d, err := e.definition(ctx, s.watch)
	if err != nil {
		err = s.update(ctx, func(tx *store.WatchTx) error { s.postpone(&tx.W, err); return nil })
		return s.delivered, err
	}
	s.destination = d.Notify

	effect := journal.Effect[*store.WatchTx, string]{
		Key: s.digest.ID, Owner: string(s.watch.Key), Hash: s.digest.ID, Lease: e.Lease,
		Transact: s.update,
		OnStart:  func(_ context.Context, tx *store.WatchTx) error { return s.beginAttempt(&tx.W) },
		Run:      s.dispatch,
		OnConfirm: func(ctx context.Context, tx *store.WatchTx, action string) error {
			if action == "sent" {
				tx.W.Sends.Last = e.Now()
			}
			s.delivered = wire.Delivered{Sent: true}
			return e.closeDigest(ctx, tx, action, "")
		},
		OnUnknown: func(ctx context.Context, tx *store.WatchTx, cause error) error {
			e.setProblem(&tx.W, PartSend, fmt.Errorf(`digest %s may or may not have arrived, and newer ones wait: look for it, then run "belay watch resolve %s --as happened", or --as retry (%w)`,
				s.digest.ID, s.digest.Watch, cause))
			return e.log(ctx, tx, "unknown", s.digest.ID, "")
		},
	}
	// If the watch's destination has changed since the last attempt, the new one
	// cannot drop a duplicate or look up that attempt.
	if open := s.watch.Digest; open.Via == "" || open.Via == destinationHash(s.watch) {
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
		if effect.Reconcile != nil {
			s.delivered.Due = nextReconcile(s.watch.Digest.Dispatched, e.Now())
		}
	case !errors.Is(err, harness.ErrNotApplied) || ctx.Err() != nil:
		return wire.Delivered{}, err
	}
	return s.delivered, nil
}

// nextReconcile returns when to ask the destination again whether a digest
// arrived, or the zero time once the waits have passed two days. The wait doubles
// each time. It is measured from the dispatch, so that concurrent workflows
// compute the same time and can share one timer.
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

// update runs f in a transaction that holds the watch's lock. It fails if this
// digest is no longer the watch's open digest.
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
	return ok && repeater.Repeatable() || s.mayResend()
}

// mayResend reports whether the owner would rather have the digest once more than be asked about it.
func (s *send) mayResend() bool {
	_, canLookUp := s.destination.(watch.Reconciler)
	return s.watch.Spec.Rules.ResendUnknown && !canLookUp && s.watch.Digest.Doubts < maxResends
}

// destinationHash identifies a watch's destination and its options.
func destinationHash(w store.Watch) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(append([]byte(w.Spec.Notify.Type), w.Spec.Notify.Options...)))
}

// beginAttempt makes the last check that the digest may be sent now. It then
// records the attempt, and counts the digest towards the daily cap unless it has
// already been counted today.
func (s *send) beginAttempt(w *store.Watch) error {
	now, digest := s.engine.Now(), w.Digest
	if _, hold := nextDelivery(*w, now, s.byHand); hold != "" || w.State != watch.Active || w.Spec.Version != s.watch.Spec.Version {
		return errStale
	}
	today := max(w.Spec.Rules.Day(now), w.Sends.Day)
	s.countedToday = digest.Slot != today && !digest.Exempt
	if s.countedToday {
		countToday(&w.Sends, today)
		digest.Slot = today
	}
	if digest.Via != destinationHash(*w) {
		digest.Via, digest.Note = destinationHash(*w), ""
	}
	digest.Attempts++
	digest.Dispatched, w.Sends.Last = now, now
	s.attempt, s.watch.Digest = new(*digest), new(*digest)
	return nil
}

// dispatch is the journal's Run hook. It sends the digest once, and returns the
// action to log.
func (s *send) dispatch(ctx context.Context, _ string) (string, error) {
	// The journal does not call OnStart when it repeats a repeatable effect, so the
	// attempt may have to begin here.
	if s.attempt == nil {
		if err := s.update(ctx, func(tx *store.WatchTx) error { return s.beginAttempt(&tx.W) }); errors.Is(err, errStale) {
			return "", watch.NotSent(err)
		} else if err != nil {
			return "", err
		}
	}
	attempt := *s.attempt
	s.attempt = nil
	s.dispatches++

	failure := s.sendIfAllowed(ctx, attempt)
	unsent := errors.Is(failure, harness.ErrNotApplied)
	// If the digest may have arrived, the journal decides what to do. For a repeatable
	// destination, it sends again at once. If that is also inconclusive, report it
	// below as not sent, so that it is retried later and no person has to be asked.
	if failure == nil || !unsent && !s.mayResend() && (!s.repeatable() || s.dispatches == 1) {
		return "sent", failure
	}
	err := s.update(ctx, func(tx *store.WatchTx) error {
		if tx.W.Digest.Attempts != attempt.Attempts {
			return nil
		}
		if !unsent {
			tx.W.Digest.Doubts++
		}
		if unsent && s.countedToday {
			tx.W.Sends.Count--
			tx.W.Digest.Slot = ""
		}
		s.postpone(&tx.W, failure)
		return nil
	})
	return "", errors.Join(watch.NotSent(failure), err)
}

// sendIfAllowed checks again that the worker allows the watch, and then sends. An
// earlier dispatch or a reconciliation may have taken minutes since the last
// check.
func (s *send) sendIfAllowed(ctx context.Context, attempt store.OpenDigest) error {
	if _, err := s.engine.definition(ctx, s.watch); err != nil {
		return watch.NotSent(err)
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return s.destination.Send(ctx, s.engine.env(s.watch), s.delivery(attempt))
}

// postpone records a failed send, and sets the time of the next attempt.
func (s *send) postpone(w *store.Watch, failure error) {
	s.engine.setProblem(w, PartSend, failure)
	w.Digest.Wait = s.engine.backOff(w.Digest.Wait, firstSendRetry, failure)
	s.delivered.Due, _ = nextDelivery(*w, s.engine.Now(), false)
}

// reconcile is the journal's Reconcile hook. It asks the destination whether the
// digest arrived.
func (s *send) reconcile(ctx context.Context, _ string) (string, error) {
	// Read the watch again, because the note may have been saved since the last read.
	w, err := s.engine.Store.Watch(ctx, s.watch.Key)
	if err != nil {
		return "", err
	}
	if w.Digest == nil || w.Digest.ID != s.digest.ID || w.Digest.Via != destinationHash(s.watch) {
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
