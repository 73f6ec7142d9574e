package watcher

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/english"
	"github.com/belay/belay/internal/journal"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// activateTimeout is short because a person is waiting.
const activateTimeout = 45 * time.Second

// Activate adds, updates or repairs a watch, once its source and destination
// have been found to work. It returns a [*Refusal] if they do not.
func (e *Engine) Activate(ctx context.Context, key wire.WatchKey, proposal store.WatchProposal) error {
	before, err := store.OrZero(e.Store.Watch(ctx, key))
	if err != nil {
		return err
	}
	if err := admit(before, proposal); err != nil {
		return err
	}
	start, expires, err := e.try(ctx, store.Watch{Key: key, Owner: proposal.Owner, Spec: proposal.Spec})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return &Refusal{err}
	}

	if err := e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		w, now := &tx.W, e.Now()
		if err := admit(*w, proposal); err != nil {
			return err
		}
		action, changed := "updated", w.Spec.Version != proposal.Spec.Version
		if w.State == watch.Deleted {
			action, changed = "added", true
			w.State, w.Owner, w.AddedAt, w.Stream = watch.Active, proposal.Owner, now, ""
		}
		if w.Stream != start.Stream {
			w.Stream, w.Cursor, w.PolledAt, w.Backlog = start.Stream, start.Cursor, time.Time{}, false
			if err := tx.ForgetStream(ctx); err != nil {
				return err
			}
			if err := skip(ctx, tx, start.Past, now); err != nil {
				return err
			}
		}
		w.Spec, w.Revision, w.AwakeAt, w.PollWait = proposal.Spec, w.Revision+1, now, store.Backoff{}
		if w.Digest != nil {
			w.Digest.Wait = store.Backoff{}
		}
		e.subscribed(w, expires)
		for _, part := range []string{PartSource, PartFilter, PartSubscription, PartTriage} {
			e.report(w, part, nil)
		}
		if !changed {
			return nil
		}
		return e.log(ctx, tx, action, "", fmt.Sprintf("version %d", w.Spec.Version))
	}); err != nil {
		return err
	}
	// A subscription that is left behind wakes nothing, and lapses by itself.
	_ = e.unsubscribe(ctx, before)
	return nil
}

// admit says whether a proposal may take the place of w.
func admit(w store.Watch, proposal store.WatchProposal) error {
	old, next := w.Spec, proposal.Spec
	switch {
	case w.Owner != harness.Identity{} && w.Owner != proposal.Owner:
		return refuse("the ID belongs to another user's watch: choose another")
	case w.State == "" || w.State == watch.Deleted || next.Version > old.Version:
		return nil
	case next.Version < old.Version:
		return refuse("version %d is older than the active one: to replace that, set version to %d", next.Version, old.Version+1)
	}
	// A file that has only been moved is the same definition.
	old.Root, old.ManifestRoot = next.Root, next.ManifestRoot
	a, errA := json.Marshal(old)
	b, errB := json.Marshal(next)
	if !bytes.Equal(a, b) {
		return refuse("version %d is active and differs from this: to update it, set version to %d", old.Version, old.Version+1)
	}
	return errors.Join(errA, errB)
}

// try finds out whether a watch would work.
func (e *Engine) try(ctx context.Context, w store.Watch) (start watch.Position, expires time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, activateTimeout)
	defer cancel()
	d, err := e.open(ctx, w)
	if err == nil {
		err = d.Validate()
	}
	if err != nil {
		return start, expires, err
	}
	if start, err = d.Source.Start(ctx, e.env(w)); err != nil {
		return start, expires, fmt.Errorf("source: %w", err)
	}
	start.Stream = Stream(w.Spec.Source.Type, start.Stream)
	if err := d.Notify.Check(ctx, e.env(w)); err != nil {
		return start, expires, fmt.Errorf("notify: %w", err)
	}
	if d.Triage != nil {
		if err := e.Triager.Check(ctx, w); err != nil {
			return start, expires, fmt.Errorf("triage: %w", err)
		}
	}
	if expires, err = e.subscribe(ctx, w, d.Source); err != nil {
		return start, expires, fmt.Errorf("source: subscribe: %w", err)
	}
	return start, expires, nil
}

// Stream is the stored name of a source's [watch.Position.Stream].
func Stream(sourceType, stream string) string { return sourceType + ":" + stream }

// Find returns a watch of a user, or with no user of the tenant, even a deleted one.
func (e *Engine) Find(ctx context.Context, owner harness.Identity, id string) (store.Watch, error) {
	if !wire.ValidID(id) || !wire.ValidID(owner.Tenant) {
		return store.Watch{}, store.ErrNotFound
	}
	w, err := store.OrZero(e.Store.Watch(ctx, wire.NewWatchKey(owner.Tenant, id)))
	if err == nil && (w.Key == "" || owner.User != "" && w.Owner != owner) {
		return store.Watch{}, store.ErrNotFound
	}
	return w, err
}

// SetState pauses, resumes or deletes a watch. Deleting drops pending events.
func (e *Engine) SetState(ctx context.Context, key wire.WatchKey, state watch.State) error {
	return e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		w := &tx.W
		switch w.State {
		case state:
			return nil
		case watch.Deleted:
			return refuse("watch %s is deleted: add it again", key.ID())
		}
		switch w.State = state; state {
		case watch.Active:
			w.AwakeAt = e.Now()
			return e.log(ctx, tx, "resumed", "", "")
		case watch.Paused:
			return e.log(ctx, tx, "paused", "", "")
		}
		dropped := w.Pending()
		w.Digest, w.Problems, w.Cursor, w.Backlog = nil, nil, "", false
		if err := tx.Dequeue(ctx, dropped); err != nil {
			return err
		}
		if err := tx.ForgetStream(ctx); err != nil {
			return err
		}
		return e.log(ctx, tx, "deleted", "", english.Count(dropped, "event")+" undelivered")
	})
}

// Resolve applies a person's word to a watch's unknown send.
func (e *Engine) Resolve(ctx context.Context, key wire.WatchKey, as harness.Resolution) error {
	if err := as.Validate(); err != nil {
		return &Refusal{err}
	}
	return e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		digest := tx.W.Digest
		if state, err := effectState(ctx, tx, digest); err != nil {
			return err
		} else if state != store.Unknown {
			return refuse("watch %s has no send to resolve", key.ID())
		}
		if err := journal.Resolve(ctx, tx, digest.ID, as); err != nil {
			return err
		}
		if as != harness.Retry {
			return e.close(ctx, tx, "resolved", string(as)+", ")
		}
		digest.Note, digest.Wait = "", store.Backoff{}
		e.report(&tx.W, PartSend, nil)
		return e.log(ctx, tx, "resolved", digest.ID, string(as))
	})
}
