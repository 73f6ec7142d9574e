// Package watcher runs watches. It polls their sources, groups the events into
// digests, and delivers the digests.
//
// Start at [Engine]. [Engine.Activate] adds a watch and [Engine.SyncSchedule]
// creates its Temporal Schedule. The Schedule starts a workflow that calls
// [Engine.Poll], and then [Engine.Deliver] until nothing more is due. Apart from that, each
// worker runs a [Monitor], which sends alerts and listens to sources.
//
// The engine keeps nothing in memory, so any method may be interrupted, repeated,
// or run on several workers at once. Three invariants make that safe:
//
//  1. A page of events and the cursor after it are committed together, and only if
//     the cursor has not moved since the page was read. No event is lost or queued
//     twice.
//  2. A watch has at most one open digest, which is a digest that has been created
//     but not delivered. It covers the urgent and the oldest pending events, and
//     they leave the queue only when it is closed.
//  3. Every send goes through the effect journal, with the digest's ID as its key.
//     A send that may have arrived is repeated only if that is safe.
//
// An adapter's error is stored as a [watch.Problem] for the owner to see, and is
// not returned. An error that a method does return is either a [*Refusal], or a
// temporary failure such as the store's, after which the call should be retried.
package watcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/prototype"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// The parts of a watch that can have a [watch.Problem].
const (
	PartSource       = "source"
	PartFilter       = "filter"
	PartSubscription = "subscription"
	PartTriage       = "triage"
	PartSend         = "send"
	PartSchedule     = "schedule"
)

const (
	callTimeout = 3 * time.Minute
	// sendTimeout is long because SMTP allows a server ten minutes to acknowledge a
	// message.
	sendTimeout = 15 * time.Minute
)

// Store is the part of [store.Store] that watches use.
type Store interface {
	Watch(ctx context.Context, key wire.WatchKey) (store.Watch, error)
	WatchesOf(ctx context.Context, stream string) ([]store.Watch, error)
	UpdateWatch(ctx context.Context, key wire.WatchKey, f func(*store.WatchTx) error) error
	Unseen(ctx context.Context, key wire.WatchKey, ids []string) ([]string, error)
	LiveWatches(ctx context.Context) ([]store.Watch, error)
	PendingEvents(ctx context.Context, key wire.WatchKey, numbers []int64) ([]store.PendingEvent, error)
	WatchLog(ctx context.Context, key wire.WatchKey) ([]watch.LogEntry, error)
	Effect(ctx context.Context, key string) (store.Effect, error)
	PruneTriage(ctx context.Context, w store.Watch, before time.Time) error
}

// Engine runs the operations on watches. A client, which never calls an adapter,
// needs to set only Store and Now.
type Engine struct {
	Store Store
	Now   func() time.Time

	Adapters watch.Adapters
	Access   watch.Access
	// Authorize, if set, is called before each use of a watch's adapters, and can
	// forbid it by returning an error.
	Authorize func(ctx context.Context, owner harness.Identity, definition watch.Definition) error
	Triager   Triager
	// Routes holds the routes for notices by their IDs. They get the alerts of a watch that has no
	// destination of its own for them, with a link to ConsoleURL if that is set.
	Routes     map[string]watch.NoticeRoute
	ConsoleURL string
	// Lease is how long a worker that is sending a digest may go without renewing its
	// lease before it is presumed dead.
	Lease time.Duration
}

// Refusal is a permanent error: repeating the same request will not help.
type Refusal struct{ Err error }

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

func refuse(format string, args ...any) error { return &Refusal{fmt.Errorf(format, args...)} }

// Encode validates a definition and converts it to its stored form, with the
// defaults filled in.
func Encode(d watch.Definition, taskQueue string) (store.WatchSpec, error) {
	if err := d.Validate(); err != nil {
		return store.WatchSpec{}, err
	}
	source, sourceErr := encodeAdapter(d.Source)
	notify, notifyErr := encodeAdapter(d.Notify)
	spec := store.WatchSpec{Version: max(d.Version, 1), Source: source, Filter: d.Filter, Urgent: d.Urgent, Notify: notify,
		Rules: d.WithDefaults(), Root: d.Root, TaskQueue: cmp.Or(d.TaskQueue, taskQueue)}
	if d.Triage != nil {
		triage := *d.Triage
		triage.Timeout = cmp.Or(triage.Timeout, 10*time.Minute)
		triage.MaxPerThread = cmp.Or(triage.MaxPerThread, 5)
		if triage.Verdicts {
			triage.MaxRunsPerDay = cmp.Or(triage.MaxRunsPerDay, 200)
		}
		spec.Triage = &triage
	}
	var alertErr error
	if d.Alert != nil {
		spec.Alert = new(store.AdapterSpec)
		*spec.Alert, alertErr = encodeAdapter(d.Alert)
	}
	return spec, errors.Join(sourceErr, notifyErr, alertErr)
}

func encodeAdapter(adapter watch.Adapter) (store.AdapterSpec, error) {
	options, err := json.Marshal(adapter)
	return store.AdapterSpec{Type: adapter.Type(), Label: adapter.String(), Options: options}, err
}

func decodeAdapter[T watch.Adapter](spec store.AdapterSpec, known []T) (adapter T, err error) {
	var names []string
	for _, example := range known {
		if example.Type() == spec.Type {
			return prototype.Fill(example, func(target any) error { return json.Unmarshal(spec.Options, target) })
		}
		names = append(names, example.Type())
	}
	return adapter, fmt.Errorf("this worker has no type %q: %s", spec.Type, suggest.For(spec.Type, names))
}

// definition rebuilds a stored watch's definition with this worker's adapters. It
// fails if the worker lacks an adapter, or if Authorize forbids the watch.
func (e *Engine) definition(ctx context.Context, w store.Watch) (d watch.Definition, err error) {
	d = watch.Definition{ID: w.Key.ID(), Version: w.Spec.Version, Filter: w.Spec.Filter, Urgent: w.Spec.Urgent, Triage: w.Spec.Triage, Rules: w.Spec.Rules,
		Root: w.Spec.Root, TaskQueue: w.Spec.TaskQueue}
	if d.Source, err = decodeAdapter(w.Spec.Source, e.Adapters.Sources); err != nil {
		return d, fmt.Errorf("source: %w", err)
	}
	if d.Notify, err = decodeAdapter(w.Spec.Notify, e.Adapters.Destinations); err != nil {
		return d, fmt.Errorf("notify: %w", err)
	}
	if w.Spec.Alert != nil {
		if d.Alert, err = decodeAdapter(*w.Spec.Alert, e.Adapters.Destinations); err != nil {
			return d, fmt.Errorf("alert: %w", err)
		}
	}
	if e.Authorize != nil {
		if err := e.Authorize(ctx, w.Owner, d); err != nil {
			return d, fmt.Errorf("the worker does not allow the watch: %w", err)
		}
	}
	return d, nil
}

func (e *Engine) env(w store.Watch) watch.Env {
	return watch.Env{Owner: w.Owner, Root: w.Spec.Root, Access: e.Access, Now: e.Now, WantsText: wantsText(w.Spec),
		Unseen: func(ctx context.Context, ids []string) ([]string, error) { return e.Store.Unseen(ctx, w.Key, ids) }}
}

// RunType is the type of the destination that starts a run for each event.
const RunType = "run"

// keepsBodies reports whether anything reads the whole text or the data of a pending event.
func keepsBodies(spec store.WatchSpec) bool {
	return spec.Notify.Type == RunType || spec.Triage != nil && spec.Triage.ReadText
}

func wantsText(spec store.WatchSpec) bool {
	return keepsBodies(spec) || strings.Contains(spec.Filter+spec.Urgent, "text")
}

// setProblem records err as the current problem of one part of a watch. If err is
// nil, it clears that part's problem.
func (e *Engine) setProblem(w *store.Watch, part string, err error) {
	problem := watch.Problem{Part: part, Since: e.Now().UTC()}
	if i := slices.IndexFunc(w.Problems, func(p watch.Problem) bool { return p.Part == part }); i >= 0 {
		problem.Since = w.Problems[i].Since
		w.Problems = slices.Delete(w.Problems, i, i+1)
	}
	if err != nil {
		problem.Message = clip.Line(err.Error(), 1000)
		w.Problems = append(w.Problems, problem)
	}
}

// RecordFailure stores an error from [Engine.Poll] or [Engine.Deliver] as the
// problem of a part, until that part next succeeds. It does not replace an
// existing problem, whose message may tell a person what to do.
func (e *Engine) RecordFailure(ctx context.Context, key wire.WatchKey, part string, failure error) error {
	return e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		w := &tx.W
		known := slices.ContainsFunc(w.Problems, func(p watch.Problem) bool { return p.Part == part })
		if known || w.State != watch.Active || part == PartSend && w.Pending() == 0 {
			return errStale
		}
		e.setProblem(w, part, failure)
		return nil
	})
}

func (e *Engine) log(ctx context.Context, tx *store.WatchTx, action, digest, detail string) error {
	return tx.Log(ctx, watch.LogEntry{Time: e.Now().UTC(), Action: action, Digest: digest, Detail: detail})
}

// backOff returns the back-off after one more failure. The wait starts at first
// and doubles each time, up to 15 minutes. If the service asked for a longer wait,
// that is used instead, up to a day.
func (e *Engine) backOff(last store.Backoff, first time.Duration, cause error) store.Backoff {
	wait := min(first<<min(last.Failures, 16), 15*time.Minute)
	if busy, ok := errors.AsType[*watch.BusyError](cause); ok {
		wait = max(wait, min(busy.RetryAfter, 24*time.Hour))
	}
	return store.Backoff{Failures: last.Failures + 1, Until: e.Now().Add(wait)}
}
