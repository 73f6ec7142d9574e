package belaytest

import (
	"context"
	"math"
	"slices"
	"sync"

	"go.temporal.io/sdk/activity"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
)

// leash lets a run's tree take steps only while the test waits for an event that
// has not happened yet.
type leash struct {
	mu sync.Mutex
	// until is nil while the run is held.
	until func(harness.Event) bool
	// seen is the last event that until has been asked about.
	seen int64
	// slack is closed when the run is let go.
	slack chan struct{}
}

func (e *Env) leash(key wire.Key) *leash {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leashes[key] == nil {
		e.leashes[key] = &leash{slack: make(chan struct{})}
	}
	return e.leashes[key]
}

// release lets the run go on to the first event after the cursor that until accepts.
func (l *leash) release(after int64, until func(harness.Event) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen, l.until = after, until
	close(l.slack)
	l.slack = make(chan struct{})
}

// gate holds an activity for as long as its run's leash is taut.
func (e *Env) gate(ctx context.Context) error {
	key := wire.Key(activity.GetInfo(ctx).WorkflowExecution.ID).Root()
	e.mu.Lock()
	l := e.leashes[key]
	e.mu.Unlock()
	for l != nil && ctx.Err() == nil {
		slack, err := e.taut(ctx, key, l)
		if slack == nil {
			return err
		}
		select {
		case <-slack:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// taut returns what to wait for, or nil if the run may go on.
func (e *Env) taut(ctx context.Context, key wire.Key, l *leash) (<-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.until != nil {
		events, err := e.store.Events(ctx, key, l.seen, math.MaxInt32)
		if err != nil || !slices.ContainsFunc(events, l.until) {
			l.seen += int64(len(events))
			return nil, err
		}
		l.until = nil
	}
	return l.slack, nil
}
