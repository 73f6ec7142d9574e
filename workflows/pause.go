package workflows

import (
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

// A step that returns a [wire.Pause] is tried again after a delay. The file pause.go of
// the activities' package step explains when a step does that.
//
// Every try adds to the history, and a run cannot continue as new in the middle of a
// step. So the paused steps of one run, such as a graph's nodes, take turns: only one
// of them has a timer, and only that one tries again. If it gets through, they all do.

const (
	// pausing is the GetVersion ID of the change that lets a step pause its run.
	pausing = "pause"

	// A child tells its root of a pause only once it has lasted this long. A root can
	// take only so many signals, and many children may pause briefly and often.
	reportPauseAfter = time.Minute
)

// pauseState is what the paused steps of a run share.
type pauseState struct {
	// steps counts the paused steps, including those that are trying again.
	steps int
	// queue lists the paused steps that are waiting, in the order in which they will try.
	queue []*stepPause
	// releases counts how often all the waiting steps have been told to try.
	releases int
	// rootKnows is set once a child has told its root of the pause.
	rootKnows bool
}

// stepPause is the pause of one step. It is zero while the step is not paused.
type stepPause struct{ since time.Time }

// length returns how long the step has been paused. It is zero only if it is not.
func (p *stepPause) length(ctx workflow.Context) time.Duration {
	if p.since.IsZero() {
		return 0
	}
	return max(workflow.Now(ctx).Sub(p.since), time.Nanosecond)
}

// asPause returns the pause that an activity's error asks for, if any, and the ending that
// it puts off.
func asPause(ctx workflow.Context, err error) (pause wire.Pause, ending wire.Outcome, ok bool) {
	if app, isApp := errors.AsType[*temporal.ApplicationError](err); isApp {
		pause, ending, ok = wire.PauseOf(app)
	}
	return pause, ending, ok && supportsPausing(ctx)
}

func supportsPausing(ctx workflow.Context) bool {
	return workflow.GetVersion(ctx, pausing, workflow.DefaultVersion, 1) == 1
}

// awaitNextTry waits until a paused step should try again.
func (e *execution) awaitNextTry(ctx workflow.Context, step *stepPause, pause wire.Pause, detail string) error {
	// A run starts to listen once it has begun, but Begin itself may pause.
	e.inbox.listen(uncancellable(ctx))
	all := &e.pause
	if step.since.IsZero() {
		step.since = workflow.Now(ctx)
		all.steps++
	}
	all.queue = append(all.queue, step)
	defer func() {
		all.queue = slices.DeleteFunc(all.queue, func(other *stepPause) bool { return other == step })
	}()
	releases := all.releases
	released := func() bool { return all.releases != releases || e.wakeUps[wire.Resumed] }

	e.wakeWaiters(ctx, pause.WakeUps)
	e.showPause(ctx, wire.Wait{Request: wire.PauseName(e.key), Paused: pause.Reason, Subject: detail}, step.length(ctx))

	err := workflow.Await(ctx, func() bool { return released() || all.queue[0] == step })
	if err == nil && !released() {
		_, err = await(ctx, pause.Delay, wire.PauseTimer, released)
	}
	// A step that is still trying after a whole delay has most likely got through, and
	// is doing long work.
	otherGotThrough := all.releases == releases && all.steps > len(all.queue)
	if err == nil && (e.wakeUps[wire.Resumed] || otherGotThrough) {
		delete(e.wakeUps, wire.Resumed)
		all.releases++
	}
	return err
}

// endPause ends a step's pause, if it has one, and has the other paused steps try again.
func (e *execution) endPause(ctx workflow.Context, step *stepPause) {
	if step.since.IsZero() {
		return
	}
	step.since = time.Time{}
	all := &e.pause
	all.steps--
	all.releases++
	if all.steps > 0 {
		return
	}
	delete(e.wakeUps, wire.Resumed)
	over := wire.Waiting{Run: e.key, Wait: wire.Wait{Request: wire.PauseName(e.key)}, Over: true}
	e.recordWaiting(ctx, over)
	if all.rootKnows {
		all.rootKnows = false
		signalRun(ctx, e.key.Root(), wire.SignalWaiting, over)
	}
}

// showPause shows a pause in the Temporal UI, and stops the clock of active time.
func (e *execution) showPause(ctx workflow.Context, wait wire.Wait, length time.Duration) {
	waiting := wire.Waiting{Run: e.key, Wait: wait}
	e.recordWaiting(ctx, waiting)
	if e.key.Depth() > 0 && length >= reportPauseAfter && !e.pause.rootKnows {
		e.pause.rootKnows = true
		signalRun(ctx, e.key.Root(), wire.SignalWaiting, waiting)
	}
}
