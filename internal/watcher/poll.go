package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

const (
	// MaxPending is the number of undelivered events at which a watch stops
	// reading. The rest wait at the source.
	MaxPending = 20_000
	seenFor    = 30 * 24 * time.Hour
)

// errStale means that someone else has changed what a step was based on.
var errStale = errors.New("the watch has moved on")

// Poll reads a watch's source from its cursor, to the end or the page limit, and
// renews its subscription if that is due.
func (e *Engine) Poll(ctx context.Context, wake wire.Wake) (polled wire.Polled, err error) {
	w, err := store.OrZero(e.Store.Watch(ctx, wake.Watch))
	if err != nil || w.State != watch.Active {
		return polled, err
	}
	if err := e.renew(ctx, w); err != nil {
		return polled, err
	}
	if wait := w.PollWait.Until.Sub(e.Now()); wait > 0 && wake.Cause != wire.ByHand {
		return wire.Polled{Busy: wait}, nil
	}
	for pages := 0; w.State == watch.Active && pages < w.Spec.Rules.MaxPages; {
		page := e.read(ctx, w)
		if ctx.Err() != nil {
			return polled, context.Cause(ctx)
		}
		next, queued, err := e.record(ctx, w, page)
		if errors.Is(err, errStale) {
			// The poll that won may have read before this wake's news came.
			if w, err = e.Store.Watch(ctx, w.Key); err == nil {
				continue
			}
		}
		if err != nil {
			return polled, err
		}
		w, pages, polled.Events = next, pages+1, polled.Events+queued
		if page.err != nil || !page.More {
			polled.Busy = max(w.PollWait.Until.Sub(e.Now()), 0)
			break
		}
	}
	return polled, nil
}

// judgedPage is a page with the filter's word on each event.
type judgedPage struct {
	watch.Page
	decisions      []store.WatchDecision
	err, filterErr error
}

func (e *Engine) read(ctx context.Context, w store.Watch) (page judgedPage) {
	if w.Pending() >= MaxPending {
		return judgedPage{err: fmt.Errorf("%d events are waiting, so no more are read until some are delivered: raise max_per_day or max_per_digest, or narrow the filter", w.Pending())}
	}
	d, err := e.open(ctx, w)
	if err != nil {
		return judgedPage{err: err}
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	page.Page, page.err = d.Source.Read(limited, e.env(w), w.Cursor)
	if page.Cursor == "" {
		return judgedPage{err: cmp.Or(page.err, errors.New("the source gave a page with no cursor"))}
	}
	if slices.ContainsFunc(page.Skipped, badID) || slices.ContainsFunc(page.Events, func(e watch.Event) bool { return badID(e.ID) }) {
		return judgedPage{err: errors.New("the source gave an ID that is not 1 to 256 bytes of printable text")}
	}
	if len(page.Events) == 0 {
		return page
	}
	filter, err := watch.CompileFilter(d.Filter)
	if err != nil {
		return judgedPage{err: err}
	}
	page.Events = slices.Clone(page.Events)
	for i, event := range page.Events {
		page.Events[i] = event.Clean(d.MaxEventBytes)
		decision := store.EventFiltered
		match, err := filter.Match(ctx, page.Events[i])
		if match {
			decision = store.EventQueued
		}
		if err != nil {
			page.filterErr = fmt.Errorf("event %s was let through because the filter failed on it: %w", event.ID, err)
		}
		page.decisions = append(page.decisions, decision)
	}
	return page
}

func badID(id string) bool {
	return id == "" || len(id) > 256 || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl)
}

// record commits a page's cursor, decisions and events together, unless the
// cursor that it was read from is no longer the watch's.
func (e *Engine) record(ctx context.Context, from store.Watch, page judgedPage) (after store.Watch, queued int, err error) {
	err = e.Store.UpdateWatch(ctx, from.Key, func(tx *store.WatchTx) error {
		w, now := &tx.W, e.Now()
		if w.Revision != from.Revision || w.State != watch.Active {
			return errStale
		}
		for i, event := range page.Events {
			fresh, err := tx.See(ctx, event.ID, page.decisions[i], now)
			if fresh && page.decisions[i] == store.EventQueued {
				queued, err = queued+1, tx.Enqueue(ctx, event)
			}
			if err != nil {
				return err
			}
		}
		if err := skip(ctx, tx, page.Skipped, now); err != nil {
			return err
		}
		if page.Cursor != "" {
			w.Cursor, w.Revision, w.Backlog = page.Cursor, w.Revision+1, page.More
		}
		if len(page.Events) > 0 {
			e.report(w, PartFilter, page.filterErr)
		}
		e.report(w, PartSource, page.err)
		if _, busy := errors.AsType[*watch.BusyError](page.err); busy {
			w.PollWait = e.backOff(w.PollWait, time.Second, page.err)
		} else {
			w.PollWait = store.Backoff{}
		}
		if page.err == nil {
			w.PolledAt = now
		}
		after = *w
		if page.err != nil || page.More {
			// A source that is catching up may yet come back to any ID.
			return nil
		}
		return tx.ForgetSeen(ctx, now.Add(-seenFor))
	})
	return after, queued, err
}

func skip(ctx context.Context, tx *store.WatchTx, ids []string, now time.Time) error {
	for _, id := range ids {
		if _, err := tx.See(ctx, id, store.EventSkipped, now); err != nil {
			return err
		}
	}
	return nil
}
