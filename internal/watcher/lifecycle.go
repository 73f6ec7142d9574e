package watcher

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/journal"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// activateTimeout is short because a person is waiting.
const activateTimeout = 45 * time.Second

// Activate adds, updates or repairs a watch, after checking that its source and
// destination work. It returns a [*Refusal] if they do not, or if the proposal may
// not replace the stored watch.
func (e *Engine) Activate(ctx context.Context, key wire.WatchKey, proposal store.WatchProposal) error {
	before, err := store.OrZero(e.Store.Watch(ctx, key))
	if err != nil {
		return err
	}
	if err := checkProposal(before, proposal); err != nil {
		return err
	}
	start, expires, err := e.probe(ctx, store.Watch{Key: key, Owner: proposal.Owner, Spec: proposal.Spec})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return &Refusal{err}
	}

	if err := e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		w, now := &tx.W, e.Now()
		if err := checkProposal(*w, proposal); err != nil {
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
			if err := markSkipped(ctx, tx, start.Past, now); err != nil {
				return err
			}
		}
		w.Spec, w.Revision, w.AwakeAt, w.PollWait = proposal.Spec, w.Revision+1, now, store.Backoff{}
		if w.Digest != nil {
			w.Digest.Wait = store.Backoff{}
		}
		e.setSubscription(w, expires)
		for _, part := range []string{PartSource, PartFilter, PartSubscription, PartTriage, PartSchedule} {
			e.setProblem(w, part, nil)
		}
		if !changed {
			return nil
		}
		return e.log(ctx, tx, action, "", fmt.Sprintf("version %d", w.Spec.Version))
	}); err != nil {
		return err
	}
	// End the old subscription, unless it is still in use. A failure is harmless: the
	// subscription wakes no watch, and expires by itself.
	_ = e.unsubscribe(ctx, before)
	return nil
}

// checkProposal returns a [*Refusal] unless the proposal may replace the stored
// watch w.
func checkProposal(w store.Watch, proposal store.WatchProposal) error {
	old, next := w.Spec, proposal.Spec
	switch {
	case w.Owner != harness.Identity{} && w.Owner != proposal.Owner:
		return refuse("the ID belongs to another user's watch: choose another")
	case w.State == "" || w.State == watch.Deleted || next.Version > old.Version:
		return nil
	case next.Version < old.Version:
		return refuse("version %d is older than the active one: to replace that, set version to %d", next.Version, old.Version+1)
	}
	// Ignore the folders, so that moving the watch file does not count as a change.
	old.Root, old.ManifestRoot = next.Root, next.ManifestRoot
	a, errA := json.Marshal(old)
	b, errB := json.Marshal(next)
	if !bytes.Equal(a, b) {
		return refuse("version %d is active and differs from this: to update it, set version to %d", old.Version, old.Version+1)
	}
	return errors.Join(errA, errB)
}

// probe checks that a watch's source, destination and triage work, and subscribes
// to the source's pushes. It returns the position to start reading from, and the
// expiry of the subscription.
func (e *Engine) probe(ctx context.Context, w store.Watch) (start watch.Position, expires time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, activateTimeout)
	defer cancel()
	d, err := e.definition(ctx, w)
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
	if d.Alert != nil {
		if err := d.Alert.Check(ctx, e.env(w)); err != nil {
			return start, expires, fmt.Errorf("alert: %w", err)
		}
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

// Stream returns the name under which a source's [watch.Position.Stream] is
// stored.
func Stream(sourceType, stream string) string { return sourceType + ":" + stream }

// Find returns the owner's watch with the given ID, even if it has been deleted.
// If owner.User is empty, the watch may belong to any user of the tenant.
func (e *Engine) Find(ctx context.Context, owner harness.Identity, id string) (store.Watch, error) {
	if !runid.Valid(id) || !runid.Valid(owner.Tenant) {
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
		w.State = state
		switch state {
		case watch.Active:
			w.AwakeAt = e.Now()
			e.setProblem(w, PartSchedule, nil)
			return e.log(ctx, tx, "resumed", "", "")
		case watch.Paused:
			return e.log(ctx, tx, "paused", "", "")
		}
		dropped := w.Pending()
		w.Problems, w.Cursor, w.Backlog, w.Failing, w.Alerts = nil, "", false, false, nil
		if err := tx.EmptyQueue(ctx); err != nil {
			return err
		}
		if err := tx.ForgetStream(ctx); err != nil {
			return err
		}
		return e.log(ctx, tx, "deleted", "", english.Plural(dropped, "event", "")+" undelivered")
	})
}

// Resolve applies a person's decision about a digest that may or may not have
// arrived.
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
			return e.closeDigest(ctx, tx, "resolved", string(as)+", ")
		}
		digest.Note, digest.Wait = "", store.Backoff{}
		e.setProblem(&tx.W, PartSend, nil)
		return e.log(ctx, tx, "resolved", digest.ID, string(as))
	})
}
