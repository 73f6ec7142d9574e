package watcher

import (
	"context"
	"net/http"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/watch"
)

// Receive queues the event in a request to a watch whose source is a [watch.Receiver], and reports
// whether the watch had not seen it before. A paused watch keeps it for later. For any other watch
// the error is [store.ErrNotFound].
func (e *Engine) Receive(ctx context.Context, w store.Watch, header http.Header, body []byte) (isNew bool, _ error) {
	d, err := e.definition(ctx, w)
	receiver, receives := d.Source.(watch.Receiver)
	if !receives || w.State == watch.Deleted {
		return false, store.ErrNotFound
	} else if err != nil {
		return false, err
	}
	event, err := receiver.Receive(e.env(w), header, body)
	if err != nil {
		return false, err
	}
	page := filterPage(ctx, w.Spec, filteredPage{Page: watch.Page{Events: []watch.Event{event}}})
	if page.err != nil {
		return false, page.err
	}
	err = e.Store.UpdateWatch(ctx, w.Key, func(tx *store.WatchTx) error {
		switch {
		case tx.W.State == watch.Deleted:
			return store.ErrNotFound
		case tx.W.Pending() >= MaxPending:
			return ErrFull
		}
		_, unseen, err := e.enqueue(ctx, tx, page)
		isNew = unseen > 0
		return err
	})
	return isNew, err
}
