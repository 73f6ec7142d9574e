package belaytest

import (
	"context"
	"math"
	"slices"
	"sync"

	"go.temporal.io/sdk/activity"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// stepGate pauses a run and its children. It lets them take steps only while the test
// is waiting for an event that has not happened yet.
//
// The gate checks the event log itself before each step. If it relied on the test to
// close it after seeing the event, the run could take more steps in the meantime.
type stepGate struct {
	mu sync.Mutex
	// until recognises the event that the test is waiting for. It is nil while the run
	// is paused.
	until func(harness.Event) bool
	// seen is the sequence number of the last event that has been passed to until.
	seen int64
	// released is closed and replaced by each call of release, to wake the waiting
	// steps.
	released chan struct{}
}

// gateFor returns the gate of a top-level run, and creates it, paused, if there is
// none.
func (e *Env) gateFor(key runid.Key) *stepGate {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.gates[key] == nil {
		e.gates[key] = &stepGate{released: make(chan struct{})}
	}
	return e.gates[key]
}

// release lets the run continue until an event with a sequence number above after
// satisfies until. A nil until pauses the run.
func (g *stepGate) release(after int64, until func(harness.Event) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.seen, g.until = after, until
	close(g.released)
	g.released = make(chan struct{})
}

// waitAtGate blocks the calling activity while its run is paused. A run that has no
// gate is never paused.
func (e *Env) waitAtGate(ctx context.Context) error {
	key := runid.Key(activity.GetInfo(ctx).WorkflowExecution.ID).Root()
	e.mu.Lock()
	g := e.gates[key]
	e.mu.Unlock()
	for g != nil && ctx.Err() == nil {
		released, err := e.blocked(ctx, key, g)
		if released == nil {
			return err
		}
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// blocked returns nil if the run may take a step. Otherwise it returns a channel that
// is closed when the caller should check again.
func (e *Env) blocked(ctx context.Context, key runid.Key, g *stepGate) (<-chan struct{}, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.until != nil {
		events, err := e.store.Events(ctx, key, g.seen, math.MaxInt32)
		if err != nil || !slices.ContainsFunc(events, g.until) {
			g.seen += int64(len(events))
			return nil, err
		}
		g.until = nil
	}
	return g.released, nil
}
