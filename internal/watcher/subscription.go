package watcher

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// subscribe starts or renews the source's push subscription and returns its
// expiry. It returns the zero time if the source has no subscription.
func (e *Engine) subscribe(ctx context.Context, w store.Watch, source watch.Source) (time.Time, error) {
	subscriber, ok := source.(watch.Subscriber)
	if !ok {
		return time.Time{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return subscriber.Subscribe(ctx, e.env(w))
}

// setSubscription records a subscription's expiry and when to renew it. The zero
// time means that there is no subscription.
func (e *Engine) setSubscription(w *store.Watch, expires time.Time) {
	w.SubscribedUntil, w.RenewAt = expires, time.Time{}
	if !expires.IsZero() {
		w.RenewAt = nextRenewal(e.Now(), expires)
	}
}

// renew renews the watch's subscription if that is due. After a failure, the next
// poll tries again.
func (e *Engine) renew(ctx context.Context, w store.Watch) error {
	// Renew in the last poll before RenewAt, because the poll after it could be too
	// late.
	if w.RenewAt.IsZero() || e.Now().Add(w.Spec.Rules.PollInterval).Before(w.RenewAt) {
		return nil
	}
	var expires time.Time
	d, failure := e.definition(ctx, w)
	if failure == nil {
		expires, failure = e.subscribe(ctx, w, d.Source)
	}
	return e.Store.UpdateWatch(ctx, w.Key, func(tx *store.WatchTx) error {
		if tx.W.State == watch.Deleted || tx.W.Spec.Version != w.Spec.Version {
			return nil
		}
		e.setProblem(&tx.W, PartSubscription, failure)
		if failure == nil {
			e.setSubscription(&tx.W, expires)
		}
		return nil
	})
}

// unsubscribe ends the subscription of w, unless another watch shares it.
func (e *Engine) unsubscribe(ctx context.Context, w store.Watch) error {
	if !w.SubscribedUntil.After(e.Now()) {
		return nil
	}
	others, err := e.Store.WatchesOf(ctx, w.Stream)
	if err != nil || slices.ContainsFunc(others, func(other store.Watch) bool { return !other.SubscribedUntil.IsZero() }) {
		return err
	}
	source, err := decodeAdapter(w.Spec.Source, e.Adapters.Sources)
	subscriber, ok := source.(watch.Subscriber)
	if err != nil || !ok {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return subscriber.Unsubscribe(ctx, e.env(w))
}

// Retire finishes deleting a watch. It ends the subscription, and erases the
// adapters' stored options. It does nothing unless the watch is in the deleted
// state.
func (e *Engine) Retire(ctx context.Context, key wire.WatchKey) error {
	w, err := store.OrZero(e.Store.Watch(ctx, key))
	if err != nil || w.State != watch.Deleted {
		return err
	}
	failure := e.unsubscribe(ctx, w)
	if failure != nil {
		failure = fmt.Errorf("it could not be stopped, and will lapse by itself: %w", failure)
	}
	return e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		if tx.W.State == watch.Deleted {
			tx.W.Spec.Source.Options, tx.W.Spec.Notify.Options = nil, nil
			e.setSubscription(&tx.W, time.Time{})
			e.setProblem(&tx.W, PartSubscription, failure)
		}
		return nil
	})
}

// Subscribed returns the active watches that have a push subscription to the
// stream.
func (e *Engine) Subscribed(ctx context.Context, stream string) ([]store.Watch, error) {
	watches, err := e.Store.WatchesOf(ctx, stream)
	return slices.DeleteFunc(watches, func(w store.Watch) bool { return w.State != watch.Active || w.SubscribedUntil.IsZero() }), err
}

// nextRenewal returns when to renew a subscription: after a day, or half way to
// its expiry if that is sooner.
func nextRenewal(renewed, expires time.Time) time.Time {
	return renewed.Add(min(24*time.Hour, expires.Sub(renewed)/2))
}
