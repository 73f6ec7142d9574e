package belaytest

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
)

// Run is a run under a test's control. It takes steps only while the test is in
// [Run.Await] or [Run.Result]. Between those calls it is paused but still accepts
// input, so the test can approve, steer or cancel it at an exact point, using the
// methods of [belay.Run].
//
// The methods that this package adds fail the test instead of returning an error. Call
// them from the test's goroutine.
type Run struct {
	*belay.Run
	env  *Env
	key  runid.Key
	gate *stepGate
	// cursor is the sequence number of the last event that the test waited for.
	cursor int64
}

// Await lets the run continue until it, or one of its children, emits an event of the
// given type. It returns that event. No new step starts after the event, although a
// tool that has already started keeps running. After [harness.ModelStarted], the run is
// paused before the model replies.
func (r *Run) Await(kind harness.EventType) harness.Event {
	r.env.t.Helper()
	event := r.advance(string(kind), func(event harness.Event) bool { return event.Type == kind })
	if event.Type != kind {
		r.env.must(fmt.Errorf("run %s ended with no further %s: %s", r.ID(), kind, event.Data))
	}
	return event
}

// advance lets the run continue to the next event for which until returns true, and
// returns that event. If the run ends first, advance returns the run's last event.
func (r *Run) advance(what string, until func(harness.Event) bool) (event harness.Event) {
	r.env.t.Helper()
	r.gate.release(r.cursor, until)
	r.env.wait(what, func(ctx context.Context) (err error) {
		for event, err = range r.Run.Events(ctx, r.cursor) {
			if err != nil || until(event) {
				break
			}
		}
		return err
	})
	r.cursor = max(r.cursor, event.Seq)
	r.gate.release(r.cursor, nil)
	return event
}

// Result lets the run continue to its end, and returns its result. If the run is
// waiting for an approval or a reply that nobody gives, the test fails after two
// minutes.
func (r *Run) Result() (result harness.Result) {
	r.env.t.Helper()
	r.advance("the run to end; is a request unanswered?", func(harness.Event) bool { return false })
	r.env.wait("the result", func(ctx context.Context) (err error) {
		result, err = r.Run.Result(ctx)
		return err
	})
	return result
}

// Skip moves the run's clock forward by d, so that a test can make approvals expire and
// timeouts fire. Apart from Skip, the clock follows real time, except that there is no
// delay between retries of a model call. Timestamps in events are always real time.
func (r *Run) Skip(d time.Duration) {
	r.env.t.Helper()
	r.env.wait("the run to come to rest", func(ctx context.Context) error {
		info, err := r.Info(ctx)
		if err != nil {
			return err
		}
		var pending []string
		for _, request := range info.Pending {
			pending = append(pending, request.ID)
		}
		return r.env.cluster.Skip(ctx, r.key, d, pending)
	})
}

// Events returns the events that the run and its children have emitted so far.
func (r *Run) Events() []harness.Event {
	r.env.t.Helper()
	events, err := r.env.store.Events(r.env.ctx, r.key, 0, math.MaxInt32)
	r.env.must(err)
	return events
}

// Data decodes the data of every event of one type that the run has emitted so far.
//
//	results := belaytest.Data[harness.ToolResult](run, harness.ToolFinished)
func Data[T any](run *Run, kind harness.EventType) []T {
	run.env.t.Helper()
	var all []T
	for _, event := range run.Events() {
		if event.Type == kind {
			var data T
			run.env.must(event.Decode(&data))
			all = append(all, data)
		}
	}
	return all
}
