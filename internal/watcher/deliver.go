package watcher

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// maxUrgentPending bounds the list of urgent events. Beyond it, they are treated as normal.
const maxUrgentPending = 1000

func markUrgent(w *store.Watch, number int64) {
	if at, marked := slices.BinarySearch(w.Urgent, number); !marked && len(w.Urgent) < maxUrgentPending {
		w.Urgent = slices.Insert(w.Urgent, at, number)
	}
}

// Deliver does the next step in delivering a watch's pending events: it has them judged, creates
// a digest, checks on its triage run, or sends it. The result tells the workflow whether and when
// to call Deliver again.
func (e *Engine) Deliver(ctx context.Context, wake wire.WatchWake) (wire.Delivered, error) {
	w, err := store.OrZero(e.Store.Watch(ctx, wake.Watch))
	if err != nil || w.State != watch.Active || w.Pending() == 0 {
		return wire.Delivered{}, err
	}
	delivered, err := e.judge(ctx, w)
	if err == nil && !delivered.More {
		// While a run judges the newest events, the others need not wait.
		judging := delivered.Triage
		delivered, err = e.deliver(ctx, w, wake.Cause == wire.ByUser)
		delivered.Triage = cmp.Or(delivered.Triage, judging)
	}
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
		if hold != watch.HoldRetry && w.Digest != nil && hasExempt(w, e.Now()) {
			return wire.Delivered{More: true}, e.exemptDigest(ctx, w)
		}
		return wire.Delivered{Due: due}, nil
	}
	if w.Digest == nil {
		if w, err = e.makeDigest(ctx, w.Key); err != nil || w.Digest == nil {
			return wire.Delivered{}, err
		}
	}
	events, err := e.Store.PendingEvents(ctx, w.Key, w.DigestNumbers())
	if err != nil {
		return wire.Delivered{}, err
	} else if len(events) != w.Digest.Events {
		return wire.Delivered{}, errStale
	}
	if w.Digest.Triage {
		return e.triage(ctx, w, digestOf(w, w.Digest.ID, events))
	}
	return (&send{engine: e, watch: w, digest: notification(w, events), byHand: byHand}).run(ctx)
}

// digestOf returns events as an agent or a run sees them.
func digestOf(w store.Watch, id string, events []store.PendingEvent) watch.Digest {
	digest := watch.Digest{ID: id, Watch: w.Key.ID()}
	for _, event := range events {
		digest.Events = append(digest.Events, event.Event)
		digest.Urgent = digest.Urgent || slices.Contains(w.Urgent, event.Number)
	}
	return digest
}

// notification returns the open digest as its destination gets it.
func notification(w store.Watch, events []store.PendingEvent) watch.Digest {
	digest := digestOf(w, w.Digest.ID, events)
	digest.Answer = cmp.Or(w.Digest.Answer, summarize(digest, events))
	if w.Spec.Notify.Type != RunType {
		for i := range digest.Events {
			digest.Events[i].Text, digest.Events[i].Data = "", ""
		}
	}
	return digest
}

// hasExempt reports whether the watch has events that may pass the rules now.
func hasExempt(w store.Watch, now time.Time) bool {
	limit := cmp.Or(w.Spec.Rules.MaxUrgentPerDay, watch.DefaultMaxUrgentPerDay)
	return w.SendThrough > 0 || len(w.Urgent) > 0 && w.UrgentSends.On(w.Spec.Rules.Day(now)) < limit
}

// nextDelivery returns when the watch's open digest, or else its next one, may be
// sent, and the reason for any wait.
func nextDelivery(w store.Watch, now time.Time, ignoreBackoff bool) (time.Time, watch.Hold) {
	sends, from, exempt := w.Sends, now, hasExempt(w, now)
	if digest := w.Digest; digest != nil {
		// The open digest has already waited for the cooldown. If it has already been
		// counted towards the daily cap, the cap must not block it either.
		sends.Last, exempt = time.Time{}, digest.Exempt
		if digest.Slot == sends.Day {
			sends.Count = 0
		}
		if digest.Wait.Until.After(now) && !ignoreBackoff {
			from = digest.Wait.Until
		}
	}
	due, hold := from, watch.Hold("")
	if !exempt {
		due, hold = watch.NextDelivery(w.Spec.Rules, sends, from)
	}
	if from.After(now) {
		hold = cmp.Or(hold, watch.HoldRetry)
	}
	return due, hold
}

// makeDigest creates the open digest, unless all the events still wait for a verdict. It does so
// only when the digest can be sent, so that all the mail from the quiet hours goes into one digest.
func (e *Engine) makeDigest(ctx context.Context, key wire.WatchKey) (made store.Watch, err error) {
	err = e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		w, now := &tx.W, e.Now()
		if _, hold := nextDelivery(*w, now, false); hold != "" || w.Digest != nil || w.State != watch.Active || w.Pending() == 0 {
			return errStale
		}
		_, hold := watch.NextDelivery(w.Spec.Rules, w.Sends, now)
		numbers, err := chooseEvents(ctx, tx, hold != "")
		if err != nil || len(numbers) == 0 {
			return err
		}
		events, err := tx.PendingEvents(ctx, key, numbers)
		if err != nil {
			return err
		}
		w.Digest = &store.OpenDigest{ID: digestID(digestScope(*w), events), Events: len(events), Numbers: numbers, MadeAt: now, Exempt: hold != ""}
		if w.Digest.Exempt && w.SendThrough == 0 {
			countToday(&w.UrgentSends, w.Spec.Rules.Day(now))
		}
		if triage := w.Spec.Triage; triage != nil && !triage.Verdicts {
			if w.Digest.Triage, err = e.reserveTriageRun(ctx, tx, events); err != nil {
				return err
			}
		}
		made = *w
		return tx.ForgetEffects(ctx, string(key))
	})
	return made, err
}

// countToday adds one to a day's count. If the clock has been set back, the later day goes on counting.
func countToday(count *watch.Sends, today string) {
	count.Count, count.Day = count.On(today)+1, max(today, count.Day)
}

// chooseEvents returns the numbers of the next digest's events: the urgent ones, and then the
// oldest. If the rules hold digests back, it takes only the events that pass them.
func chooseEvents(ctx context.Context, tx *store.WatchTx, held bool) ([]int64, error) {
	w, through := tx.W, tx.W.Queued
	if givesVerdicts(w) {
		through = w.Judged
	}
	urgent := w.Urgent
	if held {
		through = min(through, w.SendThrough)
	}
	// What a person has asked to send is not counted, so no later event may go with it.
	if held && w.SendThrough > 0 {
		urgent = slices.DeleteFunc(slices.Clone(urgent), func(n int64) bool { return n > w.SendThrough })
	}
	oldest, err := tx.PendingNumbers(ctx, w.Key, 0, through, w.Spec.Rules.MaxPerDigest)
	oldest = slices.DeleteFunc(oldest, func(n int64) bool { return slices.Contains(w.Urgent, n) })
	numbers := slices.Concat(urgent, oldest)
	return numbers[:min(len(numbers), w.Spec.Rules.MaxPerDigest)], err
}

// exemptDigest lets the open digest pass the rules, because urgent events wait behind it. It cannot
// be taken back instead, since an earlier attempt may have reached a receiver that knows it by its ID.
func (e *Engine) exemptDigest(ctx context.Context, w store.Watch) error {
	return e.Store.UpdateWatch(ctx, w.Key, func(tx *store.WatchTx) error {
		digest := tx.W.Digest
		if digest == nil || digest.ID != w.Digest.ID || digest.Exempt {
			return errStale
		}
		digest.Exempt = true
		if slices.ContainsFunc(tx.W.DigestNumbers(), func(n int64) bool { return slices.Contains(tx.W.Urgent, n) }) {
			countToday(&tx.W.UrgentSends, w.Spec.Rules.Day(e.Now()))
		}
		return nil
	})
}

// SendNow lets all the pending events of a watch pass the rules.
func (e *Engine) SendNow(ctx context.Context, key wire.WatchKey) error {
	return e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		w := &tx.W
		if w.State != watch.Active {
			return refuse("watch %s is %s", key.ID(), w.State)
		}
		if w.Pending() > 0 {
			w.SendThrough = w.Queued
		}
		if w.Digest != nil {
			w.Digest.Exempt = true
		}
		return nil
	})
}

// digestScope returns a string that differs for every digest of every watch, even
// if a watch is deleted and added again.
func digestScope(w store.Watch) string {
	return fmt.Sprintf("%s %d %d", w.Key, w.AddedAt.UnixMicro(), w.Done)
}

// closeDigest removes the open digest and its events from the watch, and logs the
// action.
func (e *Engine) closeDigest(ctx context.Context, tx *store.WatchTx, action, detail string) error {
	digest, numbers := tx.W.Digest, tx.W.DigestNumbers()
	tx.W.Digest = nil
	e.setProblem(&tx.W, PartSend, nil)
	if err := tx.Dequeue(ctx, numbers); err != nil {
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
func digestID(scope string, events []store.PendingEvent) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", scope)
	for _, event := range events {
		fmt.Fprintf(hash, "%q", event.ID)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}
