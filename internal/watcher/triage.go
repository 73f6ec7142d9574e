package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

const (
	maxAnswerBytes = 16_000
	// triageKeptFor is how long a triage run is kept. Each time a watch finishes a
	// triage, it removes its runs that are older.
	triageKeptFor = 30 * 24 * time.Hour
)

// Triager runs the agents that write notifications.
type Triager interface {
	// Check returns an error if the watch's triage runs could not start.
	Check(ctx context.Context, w store.Watch) error
	// Run starts the digest's run if it has not been started yet. It does not wait:
	// the result is nil until the run has ended. It returns a [*Refusal] if the run
	// can never start.
	Run(ctx context.Context, w store.Watch, digest watch.Digest) (*harness.Result, error)
}

// reserveTriageRun counts one more run for each mail thread among the events, and
// reports whether their digest gets a triage run. It gets one if at least one of
// the threads is still within its daily limit.
func (e *Engine) reserveTriageRun(ctx context.Context, tx *store.WatchTx, events []store.PendingEvent) (bool, error) {
	spec := tx.W.Spec
	var threads []string
	for _, event := range events {
		threads = append(threads, cmp.Or(event.Thread, event.ID))
	}
	runs, err := tx.CountThreads(ctx, spec.Rules.Day(e.Now()), threads)
	return runs <= spec.Triage.MaxPerThread, err
}

// triage checks on a digest's triage run, starting it if necessary. Once the run
// has answered, or never will, it stores the outcome so that the digest can be
// sent.
func (e *Engine) triage(ctx context.Context, w store.Watch, digest watch.Digest) (wire.Delivered, error) {
	var answer string
	var failure error
	// An update may have removed triage from the watch since the digest was created.
	if w.Spec.Triage != nil && !w.Spec.Triage.Verdicts {
		answer, failure = e.answer(ctx, w, digest, w.Digest.MadeAt)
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
		e.setProblem(&tx.W, PartTriage, failure)
		return nil
	})
}

// answer returns the text that the digest's run wrote, or "" while the run is
// still going. It returns a [*Refusal] if there will be no usable answer.
func (e *Engine) answer(ctx context.Context, w store.Watch, digest watch.Digest, since time.Time) (string, error) {
	if _, err := e.definition(ctx, w); err != nil {
		return "", &Refusal{err}
	}
	id, timeout := store.TriageRunID(digest.Watch, digest.ID), w.Spec.Triage.Timeout
	result, err := e.Triager.Run(ctx, w, digest)
	switch {
	case result == nil && e.Now().Sub(since) > timeout:
		return "", refuse("run %s did not answer within %s", id, timeout)
	case result == nil:
		return "", err
	case result.Status != harness.Completed:
		return "", refuse("run %s ended as %s (%s): %s", id, result.Status, result.Reason, result.Error)
	case givesVerdicts(w) && result.Output != nil:
		return string(result.Output), nil
	case strings.TrimSpace(result.Text) == "":
		return "", refuse("run %s gave an empty answer", id)
	}
	return strings.TrimSpace(result.Text), nil
}
