package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

const (
	maxAnswerBytes = 16_000
	// triageKeptFor is the age past which a watch's next triage run removes the others.
	triageKeptFor = 30 * 24 * time.Hour
)

// Triager runs the agents that write notifications.
type Triager interface {
	// Check reports why a watch's triage runs could not start.
	Check(ctx context.Context, w store.Watch) error
	// Run starts a digest's run unless it has been started, and returns its
	// result, or nil while it has none. It gives a [*Refusal] if it cannot start.
	Run(ctx context.Context, w store.Watch, digest watch.Digest) (*harness.Result, error)
}

// TriageRunID returns the ID of a digest's run.
func TriageRunID(watchID, digestID string) string { return store.TriageRunID(watchID, digestID) }

// admitTriage reports whether a new digest gets a run: it does unless each of
// its conversations has had its share for the day.
func (e *Engine) admitTriage(ctx context.Context, tx *store.WatchTx, events []watch.Event) (bool, error) {
	spec := tx.W.Spec
	if spec.Triage == nil {
		return false, nil
	}
	var threads []string
	for _, event := range events {
		threads = append(threads, cmp.Or(event.Thread, event.ID))
	}
	runs, err := tx.CountThreads(ctx, spec.Rules.Day(e.Now()), threads)
	return runs <= spec.Triage.MaxPerThread, err
}

// triage stores the answer of a digest's run, once there is one or none will come.
func (e *Engine) triage(ctx context.Context, w store.Watch, digest watch.Digest) (wire.Delivered, error) {
	var answer string
	var failure error
	// An update may have taken triage away since the digest was made.
	if w.Spec.Triage != nil {
		answer, failure = e.answer(ctx, w, digest)
		if answer == "" && failure == nil {
			return wire.Delivered{Triage: digest.ID}, nil
		}
		if _, final := errors.AsType[*Refusal](failure); failure != nil && !final {
			return wire.Delivered{}, failure
		}
	}
	if failure != nil {
		failure = fmt.Errorf("digest %s goes out as a plain list: %w", digest.ID, failure)
	}
	if err := e.Store.PruneTriage(ctx, w, e.Now().Add(-triageKeptFor)); err != nil {
		return wire.Delivered{}, err
	}
	return wire.Delivered{More: true}, e.Store.UpdateWatch(ctx, w.Key, func(tx *store.WatchTx) error {
		open := tx.W.Digest
		if open == nil || open.ID != digest.ID || !open.Triage {
			return errStale
		}
		open.Triage, open.Answer = false, clip.Middle(answer, maxAnswerBytes)
		e.report(&tx.W, PartTriage, failure)
		return nil
	})
}

// answer returns "" while the run is at work, and a [*Refusal] if it is of no use.
func (e *Engine) answer(ctx context.Context, w store.Watch, digest watch.Digest) (string, error) {
	if _, err := e.open(ctx, w); err != nil {
		return "", &Refusal{err}
	}
	id, timeout := TriageRunID(digest.Watch, digest.ID), w.Spec.Triage.Timeout
	result, err := e.Triager.Run(ctx, w, digest)
	switch {
	case result == nil && e.Now().Sub(w.Digest.MadeAt) > timeout:
		return "", refuse("run %s did not answer within %s", id, timeout)
	case result == nil:
		return "", err
	case result.Status != harness.Completed:
		return "", refuse("run %s ended as %s (%s): %s", id, result.Status, result.Reason, result.Error)
	case strings.TrimSpace(result.Text) == "":
		return "", refuse("run %s gave an empty answer", id)
	}
	return strings.TrimSpace(result.Text), nil
}
