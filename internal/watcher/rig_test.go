package watcher_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
	"github.com/belay/belay/watch/imap"
	"github.com/belay/belay/watch/smtp"
	"github.com/belay/belay/watch/webhook"
)

var (
	owner = harness.Identity{Tenant: "acme", User: "ada"}
	key   = wire.NewWatchKey(owner.Tenant, "inbox")
)

// rig is an engine on a real store, with a clock that only the test moves.
type rig struct {
	*watcher.Engine
	t        *testing.T
	store    *store.Store
	location string
	now      time.Time
	feed     *feed
	sink     *sink
}

func newRig(t *testing.T) *rig { return newRigAt(t, storetest.SQLite(t)) }

func newRigAt(t *testing.T, location string) *rig {
	s := storetest.Open(t, location)
	r := &rig{t: t, store: s, location: location, now: time.Date(2027, 1, 10, 12, 0, 0, 0, time.UTC), feed: &feed{pageSize: 100}, sink: &sink{}}
	r.Engine = &watcher.Engine{Store: s, Now: func() time.Time { return r.now }, Access: watch.Access{All: true}, Lease: time.Minute,
		Adapters: watch.Adapters{
			Sources:      []watch.Source{source{feed: r.feed}, gmail.Source{}, imap.Source{}, webhook.Source{}},
			Destinations: []watch.Destination{destination{sink: r.sink}, reconciler{destination{sink: r.sink}}, webhook.Destination{}, smtp.Destination{}, gmail.Destination{}},
		}}
	return r
}

// define returns a watch of the rig's feed and sink, with no cooldown.
func define() watch.Definition {
	return watch.Definition{ID: "inbox", Source: source{}, Notify: destination{}, Rules: watch.Rules{Cooldown: -1}}
}

func (r *rig) activate(as harness.Identity, d watch.Definition) error {
	spec, err := watcher.Encode(d, "belay")
	require.NoError(r.t, err)
	return r.Activate(r.t.Context(), wire.NewWatchKey(as.Tenant, d.ID), store.WatchProposal{Owner: as, Spec: spec})
}

func (r *rig) add(d watch.Definition) { require.NoError(r.t, r.activate(owner, d)) }

// wake does what a wake's workflow does, and returns its last step.
func wake(ctx context.Context, e *watcher.Engine, cause wire.WakeCause) (step wire.Delivered, err error) {
	w := wire.WatchWake{Watch: key, Cause: cause}
	if cause != wire.ByDigest {
		_, err = e.Poll(ctx, w)
	}
	for step.More = true; step.More && err == nil; {
		step, err = e.Deliver(ctx, w)
	}
	return step, err
}

// after moves the clock and wakes the watch as its Schedule would.
func (r *rig) after(d time.Duration) wire.Delivered {
	r.now = r.now.Add(d)
	step, err := wake(r.t.Context(), r.Engine, wire.BySchedule)
	require.NoError(r.t, err)
	return step
}

func (r *rig) status() watch.Status {
	w, err := r.Find(r.t.Context(), owner, "inbox")
	require.NoError(r.t, err)
	status, err := r.Status(r.t.Context(), w)
	require.NoError(r.t, err)
	return status
}

// problems returns each problem as "part: message".
func (r *rig) problems() (text string) {
	for _, problem := range r.status().Problems {
		text += problem.Part + ": " + problem.Message + "\n"
	}
	return text
}

func (r *rig) actions() (actions []string) {
	log, err := r.store.WatchLog(r.t.Context(), key)
	require.NoError(r.t, err)
	for _, entry := range log {
		actions = append(actions, entry.Action)
	}
	return actions
}

// feed is a list of events. Each page repeats the last event of the one before.
type feed struct {
	mu       sync.Mutex
	events   []watch.Event
	pageSize int
	err      error
	onRead   func()
}

func (f *feed) add(subjects ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, subject := range subjects {
		f.events = append(f.events, watch.Event{ID: fmt.Sprint("m", len(f.events)), Thread: subject[:1], Subject: subject})
	}
}

type source struct {
	Name string `json:"name"`
	feed *feed
}

func (source) Type() string    { return "feed" }
func (source) String() string  { return "feed" }
func (source) Validate() error { return nil }

func (s source) Start(context.Context, watch.Env) (watch.Position, error) {
	n := len(s.feed.events)
	return watch.Position{Stream: s.Name, Cursor: strconv.Itoa(n), Past: []string{fmt.Sprint("m", n-1)}}, s.feed.err
}

func (s source) Read(_ context.Context, _ watch.Env, cursor string) (watch.Page, error) {
	f := s.feed
	f.mu.Lock()
	start, _ := strconv.Atoi(cursor)
	end := min(start+f.pageSize, len(f.events))
	page := watch.Page{Cursor: strconv.Itoa(end), More: end < len(f.events)}
	if end > start {
		page.Events = f.events[max(start-1, 0):end]
	}
	f.mu.Unlock()
	if f.onRead != nil {
		f.onRead()
	}
	if f.err != nil {
		return watch.Page{}, f.err
	}
	return page, nil
}

var (
	errRefused     = watch.NotSent(errors.New("refused"))
	errLostRequest = errors.New("the request was lost")
	errLostReply   = errors.New("the reply was lost")
)

// sink receives digests, and keeps duplicates unless it is idempotent.
type sink struct {
	mu      sync.Mutex
	digests []watch.Digest
	times   []time.Time
	// before and after, if set, can fail a send on either side of its arrival.
	before, after func() error
}

func (s *sink) has(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, digest := range s.digests {
		if digest.ID == id {
			return true
		}
	}
	return false
}

// batches returns the subjects of each digest.
func (s *sink) batches() (batches [][]string) {
	for _, digest := range s.digests {
		var subjects []string
		for _, event := range digest.Events {
			subjects = append(subjects, event.Subject)
		}
		batches = append(batches, subjects)
	}
	return batches
}

// once returns a hook that gives each error in turn, and then nil.
func once(errs ...error) func() error {
	return func() (err error) {
		if len(errs) > 0 {
			err, errs = errs[0], errs[1:]
		}
		return err
	}
}

type destination struct {
	Idempotent bool `json:"idempotent"`
	sink       *sink
}

func (destination) Type() string                           { return "sink" }
func (destination) String() string                         { return "sink" }
func (destination) Validate() error                        { return nil }
func (destination) Check(context.Context, watch.Env) error { return nil }
func (d destination) Repeatable() bool                     { return d.Idempotent }

func (d destination) Send(_ context.Context, env watch.Env, delivery watch.Delivery) error {
	s := d.sink
	if s.before != nil {
		if err := s.before(); err != nil {
			return err
		}
	}
	if !d.Idempotent || !s.has(delivery.ID) {
		s.mu.Lock()
		s.digests, s.times = append(s.digests, delivery.Digest), append(s.times, env.Now())
		s.mu.Unlock()
	}
	if s.after != nil {
		return s.after()
	}
	return nil
}

type reconciler struct{ destination }

func (reconciler) Type() string { return "reconciler" }

func (r reconciler) Reconcile(_ context.Context, _ watch.Env, delivery watch.Delivery) error {
	if r.sink.has(delivery.ID) {
		return nil
	}
	return errRefused
}
