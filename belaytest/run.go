package belaytest

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
)

// Run is a run that takes steps only while its test is in [Run.Await] or
// [Run.Result]. In between it still answers input, so a test can approve, steer
// or cancel at an exact point, with the methods of [belay.Run].
//
// Its own methods fail the test rather than return an error. Call them from the
// test's goroutine.
type Run struct {
	*belay.Run
	env   *Env
	key   wire.Key
	leash *leash
	// cursor is the event that the test last waited for.
	cursor int64
}

// Await lets the run go on to the next event of a type, its own or a child's, and
// returns that. No further step starts after it, though a tool that has started
// goes on. At [harness.ModelStarted], the model has not answered yet.
func (r *Run) Await(kind harness.EventType) harness.Event {
	r.env.t.Helper()
	event := r.advance(string(kind), func(event harness.Event) bool { return event.Type == kind })
	if event.Type != kind {
		r.env.must(fmt.Errorf("run %s ended with no further %s: %s", r.ID(), kind, event.Data))
	}
	return event
}

// advance returns the next event that until accepts, or else the run's last.
func (r *Run) advance(what string, until func(harness.Event) bool) (event harness.Event) {
	r.env.t.Helper()
	r.leash.release(r.cursor, until)
	r.env.wait(what, func(ctx context.Context) (err error) {
		for event, err = range r.Run.Events(ctx, r.cursor) {
			if err != nil || until(event) {
				break
			}
		}
		return err
	})
	r.cursor = max(r.cursor, event.Seq)
	r.leash.release(r.cursor, nil)
	return event
}

// Result lets the run go on to its end. A request that nobody answers keeps it
// from that, until the test fails after two minutes.
func (r *Run) Result() (result harness.Result) {
	r.env.t.Helper()
	r.advance("the run to end; is a request unanswered?", func(harness.Event) bool { return false })
	r.env.wait("the result", func(ctx context.Context) (err error) {
		result, err = r.Run.Result(ctx)
		return err
	})
	return result
}

// Skip moves the run's clock on, so that approvals expire and timeouts strike.
// Otherwise the clock keeps real time, except that the delays between a model's
// retries are left out. The times in events are always real.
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

// Events returns the events so far, of the run and its children.
func (r *Run) Events() []harness.Event {
	r.env.t.Helper()
	events, err := r.env.store.Events(r.env.ctx, r.key, 0, math.MaxInt32)
	r.env.must(err)
	return events
}

// Data returns the data of the run's events of one type, so far.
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
