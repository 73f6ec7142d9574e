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
	// MaxPending is the number of undelivered events at which a watch stops reading.
	// Later events stay at the source until there is room.
	MaxPending = 20_000
	// seenFor is how long a watch remembers an event's ID, to recognise duplicates.
	seenFor = 30 * 24 * time.Hour
)

// ErrFull means that a watch takes no more events for now.
var ErrFull = fmt.Errorf("%d events are waiting, so no more are read until some are delivered: raise max_per_day or max_per_digest, or narrow the filter", MaxPending)

// errStale means that the watch changed after this step read it, so the step must
// not write.
var errStale = errors.New("the watch has moved on")

// Poll reads a watch's source from its cursor, until it reaches the end or the
// page limit. It also renews the watch's push subscription if that is due.
func (e *Engine) Poll(ctx context.Context, wake wire.WatchWake) (polled wire.Polled, err error) {
	w, err := store.OrZero(e.Store.Watch(ctx, wake.Watch))
	if err != nil || w.State != watch.Active {
		return polled, err
	}
	if err := e.renew(ctx, w); err != nil {
		return polled, err
	}
	if wait := w.PollWait.Until.Sub(e.Now()); wait > 0 && wake.Cause != wire.ByUser {
		return wire.Polled{Busy: wait}, nil
	}
	for pages := 0; w.State == watch.Active && pages < w.Spec.Rules.MaxPages; {
		page := e.read(ctx, w)
		if ctx.Err() != nil {
			return polled, context.Cause(ctx)
		}
		next, queued, err := e.record(ctx, w, page)
		if errors.Is(err, errStale) {
			// A concurrent poll moved the cursor first. It may have read the source before the
			// event that caused this poll arrived, so go on from its cursor.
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

// filteredPage is a page together with the filter's decision on each event. err is
// the error from reading the page, which may then be partial.
type filteredPage struct {
	watch.Page
	decisions      []store.WatchDecision
	urgent         []bool
	err, filterErr error
}

// read reads the page after the watch's cursor, and cleans and filters its events.
func (e *Engine) read(ctx context.Context, w store.Watch) (page filteredPage) {
	if w.Pending() >= MaxPending {
		return filteredPage{err: ErrFull}
	}
	d, err := e.definition(ctx, w)
	if err != nil {
		return filteredPage{err: err}
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	page.Page, page.err = d.Source.Read(limited, e.env(w), w.Cursor)
	if page.Cursor == "" {
		return filteredPage{err: cmp.Or(page.err, errors.New("the source gave a page with no cursor"))}
	}
	return filterPage(ctx, w.Spec, page)
}

// filterPage cleans the events of a page, and applies the watch's conditions to them.
func filterPage(ctx context.Context, spec store.WatchSpec, page filteredPage) filteredPage {
	if slices.ContainsFunc(page.Skipped, badID) || slices.ContainsFunc(page.Events, func(e watch.Event) bool { return badID(e.ID) }) {
		return filteredPage{err: errors.New("the source gave an ID that is not 1 to 256 bytes of printable text")}
	}
	if len(page.Events) == 0 {
		return page
	}
	filter, filterErr := watch.CompileFilter(spec.Filter)
	urgent, urgentErr := watch.CompileFilter(spec.Urgent)
	if err := cmp.Or(filterErr, urgentErr); err != nil {
		return filteredPage{err: err}
	}
	page.Events = slices.Clone(page.Events)
	for i, event := range page.Events {
		page.Events[i] = event.Clean(spec.Rules.MaxEventBytes)
		decision := store.EventFiltered
		match, err := filter.Match(ctx, page.Events[i])
		// A faulty filter must hide no mail, but neither may it let a stranger start a run.
		if err != nil && spec.Notify.Type == RunType {
			match, page.filterErr = false, fmt.Errorf("event %s started no run because the filter failed on it: %w", event.ID, err)
		} else if err != nil {
			page.filterErr = fmt.Errorf("event %s was let through because the filter failed on it: %w", event.ID, err)
		}
		if match {
			decision = store.EventQueued
		}
		isUrgent := false
		if match && strings.TrimSpace(spec.Urgent) != "" {
			if isUrgent, err = urgent.Match(ctx, page.Events[i]); err != nil {
				isUrgent, page.filterErr = false, fmt.Errorf("event %s is not urgent, because the condition failed on it: %w", event.ID, err)
			}
		}
		if !keepsBodies(spec) {
			page.Events[i].Text, page.Events[i].Data = "", ""
		}
		page.decisions, page.urgent = append(page.decisions, decision), append(page.urgent, isUrgent)
	}
	return page
}

func badID(id string) bool {
	return id == "" || len(id) > 256 || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl)
}

// record commits a page's cursor, filter decisions and events in one transaction.
// It returns errStale if the watch has changed since the page was read.
func (e *Engine) record(ctx context.Context, from store.Watch, page filteredPage) (after store.Watch, queued int, err error) {
	err = e.Store.UpdateWatch(ctx, from.Key, func(tx *store.WatchTx) error {
		w, now := &tx.W, e.Now()
		if w.Revision != from.Revision || w.State != watch.Active {
			return errStale
		}
		if queued, _, err = e.enqueue(ctx, tx, page); err != nil {
			return err
		}
		if err := markSkipped(ctx, tx, page.Skipped, now); err != nil {
			return err
		}
		if page.Cursor != "" {
			w.Cursor, w.Revision, w.Backlog = page.Cursor, w.Revision+1, page.More
		}
		e.setProblem(w, PartSource, page.err)
		if _, busy := errors.AsType[*watch.BusyError](page.err); busy {
			w.PollWait = e.backOff(w.PollWait, time.Second, page.err)
		} else {
			w.PollWait = store.Backoff{}
		}
		if page.err == nil {
			w.PolledAt = now
		}
		after = *w
		if page.err != nil || page.More || page.KeepIDs {
			// Keep old IDs until the source has caught up, because a later page may still
			// repeat any of them.
			return nil
		}
		return tx.ForgetSeen(ctx, now.Add(-seenFor))
	})
	return after, queued, err
}

// enqueue records the decisions on a page's events. It counts those that it has queued, and
// those that the watch had not seen before.
func (e *Engine) enqueue(ctx context.Context, tx *store.WatchTx, page filteredPage) (queued, unseen int, _ error) {
	for i, event := range page.Events {
		fresh, err := tx.See(ctx, event.ID, page.decisions[i], e.Now())
		if err != nil {
			return 0, 0, err
		} else if !fresh {
			continue
		}
		unseen++
		if page.decisions[i] != store.EventQueued {
			continue
		}
		queued++
		if err := tx.Enqueue(ctx, event); err != nil {
			return 0, 0, err
		}
		if page.urgent[i] {
			markUrgent(&tx.W, tx.W.Queued)
		}
	}
	if len(page.Events) > 0 {
		e.setProblem(&tx.W, PartFilter, page.filterErr)
	}
	return queued, unseen, nil
}

func markSkipped(ctx context.Context, tx *store.WatchTx, ids []string, now time.Time) error {
	for _, id := range ids {
		if _, err := tx.See(ctx, id, store.EventSkipped, now); err != nil {
			return err
		}
	}
	return nil
}
