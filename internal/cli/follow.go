package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
)

const (
	frameInterval = 80 * time.Millisecond
	// cancelPatience is how long a command that is leaving tries to get its
	// cancellation through.
	cancelPatience = 15 * time.Second
)

// errLeft means that the user stopped following, and left the run going.
var errLeft = exitStatus(0)

type followOptions struct {
	// after is the last event to leave out.
	after int64
	json  bool
	// leavable lets Ctrl-D stop the following.
	leavable bool
	// conversation leaves out what a conversation says once for all its runs.
	conversation bool
}

// follow shows a run until it ends, lets the user answer and steer it, and returns
// the command's error.
func (a *app) follow(ctx context.Context, run *belay.Run, options followOptions) error {
	f := a.newFollower(run, options)
	if err := f.watch(ctx); err != nil {
		return err
	}
	return f.conclude(ctx)
}

// follower is one following of a run. Only the goroutine in watch touches it.
type follower struct {
	view
	options followOptions

	// seen is the last event shown, and backlog the last that there was at the start.
	seen, backlog int64
	// pending may be out of date if stale is set.
	pending []harness.Request
	stale   bool
	// offered holds the requests that have been shown, and answered those for which
	// an answer is on its way.
	offered, answered map[string]bool

	outbox outbox
	// undelivered holds what the user typed too late for this run.
	undelivered []string
	// cancelled receives the outcome of the cancellation, once there is one.
	cancelled    chan error
	cancelFailed chan struct{}
	frame        int
	catchingUp   bool
}

func (a *app) newFollower(run *belay.Run, options followOptions) *follower {
	return &follower{
		view:    view{app: a, screen: a.screen, run: run, quietStart: options.conversation},
		options: options, seen: options.after, stale: true, offered: map[string]bool{}, answered: map[string]bool{},
	}
}

// watch returns nil once the run has ended.
func (f *follower) watch(outer context.Context) error {
	interrupts, restore := f.app.signals.divert()
	defer restore()
	if errors.Is(context.Cause(outer), exitCancelled) { // Ctrl-C came while the run was starting.
		f.cancel(outer)
		return f.leave(exitCancelled)
	}
	ctx, stop := context.WithCancel(outer)
	defer stop()
	info, err := f.run.Info(ctx)
	if err != nil {
		return err
	}
	f.backlog = info.LastSeq
	var entries <-chan entry
	if !info.Status.Finished() {
		defer f.app.keepHostUp(ctx)()
		defer f.app.reportMissingWorker(ctx, f.run)()
		if !f.options.json {
			defer f.app.listen()()
		}
		if f.app.keyboard != nil {
			entries = f.app.keyboard.entries
		}
	}
	defer f.screen.setLive(nil)

	events, frames := f.stream(ctx), time.NewTicker(frameInterval)
	defer frames.Stop()
	for quiet := false; ; {
		select {
		case next, open := <-events:
			if !open && ctx.Err() == nil {
				f.drainOutbox(ctx)
				return nil
			} else if !open {
				return f.leave(context.Cause(ctx))
			}
			if err := f.take(next); err != nil {
				return f.leave(err)
			}
			quiet = false
		case <-frames.C:
			if f.stale && (quiet || f.seen >= f.backlog) {
				f.offerRequests(ctx)
			}
			f.draw()
			quiet = true
		case typed, open := <-entries:
			if !open {
				entries = nil
			} else if typed.end && f.options.leavable {
				return f.leave(errLeft)
			}
			f.send(ctx, typed.text)
		case err := <-f.outbox.done:
			f.delivered(ctx, err)
		case <-f.cancelFailed:
			return f.leave(exitCancelled)
		case <-interrupts:
			if f.cancelled != nil {
				return f.leave(exitCancelled)
			}
			f.cancel(ctx)
		}
	}
}

type streamed struct {
	event harness.Event
	err   error
}

// stream delivers the run's events, each with its whole data.
func (f *follower) stream(ctx context.Context) <-chan streamed {
	events := make(chan streamed)
	go func() {
		defer close(events)
		for event, err := range f.run.Events(ctx, f.options.after) {
			select {
			case events <- streamed{whole(ctx, f.run, event), err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return events
}

// whole returns an event with the data that was too large for the log, or as it is
// if the user may not read that.
func whole(ctx context.Context, run *belay.Run, event harness.Event) harness.Event {
	var data struct {
		Artifact string `json:"artifact"`
	}
	if event.Decode(&data) == nil && data.Artifact != "" {
		if body, err := run.Artifact(ctx, data.Artifact); err == nil {
			event.Data = body
		}
	}
	return event
}

// changesPending lists the events after which other requests may be waiting.
var changesPending = []harness.EventType{
	harness.ApprovalRequested, harness.ApprovalDecided, harness.EffectUnknown, harness.EffectResolved,
	harness.InputRequested, harness.InputReceived, harness.InputApplied, harness.RunFinished,
}

func (f *follower) take(next streamed) error {
	if gap, ok := errors.AsType[*belay.GapError](next.err); ok {
		return fmt.Errorf("%w: pass --after %d", gap, gap.Earliest)
	} else if next.err != nil {
		return next.err
	}
	f.seen, f.stale = next.event.Seq, f.stale || slices.Contains(changesPending, next.event.Type)
	if f.options.json {
		return f.app.printJSONLine(next.event)
	}
	return f.show(next.event)
}

// offerRequests shows the requests that wait for a person. It asks the store, since
// a request in a replayed event may have been answered long ago.
func (f *follower) offerRequests(ctx context.Context) {
	info, err := f.run.Info(ctx)
	if err != nil {
		return // The next frame tries again, and the stream reports a lasting outage.
	}
	// Let the events before a request be shown first, but wait for them only once.
	if f.catchingUp = !f.catchingUp && f.seen < info.LastSeq; f.catchingUp {
		f.backlog = info.LastSeq
		return
	}
	f.stale = false
	f.pending = slices.DeleteFunc(info.Pending, func(r harness.Request) bool { return f.answered[r.ID] })
	typing := f.app.keyboard != nil
	for i, request := range f.pending {
		if f.offered[request.ID] || typing && i > 0 {
			continue
		}
		f.offered[request.ID] = true
		f.release()
		rows := f.mark(harness.Event{RunID: request.RunID}, f.screen.describeRequest(request))
		if !typing {
			rows = append(append(rows, "The run waits until you answer with:"), f.app.answerCommands(f.run.ID(), request)...)
		} else if f.screen.terminal == nil {
			rows = append(rows, f.screen.choices(request)...)
		}
		f.screen.print(rows...)
	}
}

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

func (f *follower) draw() {
	if f.screen.terminal == nil || f.options.json {
		return
	}
	f.frame++
	spin := string(spinner[f.frame%len(spinner)]) + " "
	rows, typing := f.liveRows(), f.app.keyboard != nil
	switch {
	case f.cancelled != nil:
		rows = append(rows, f.screen.paint(dim, spin+"Cancelling · Ctrl-C again to stop waiting"))
	case len(f.pending) > 0 && typing:
		rows = f.screen.choices(f.pending[0]) // Nothing else may come between a request and its prompt.
	case len(f.pending) > 0:
	case typing:
		rows = append(rows, f.screen.paint(dim, spin+f.doing()+" · type to steer · Ctrl-C cancels"))
	default:
		rows = append(rows, f.screen.paint(dim, spin+f.doing()+" · Ctrl-C cancels"))
	}
	f.screen.setLive(rows)
}

// cancel asks the run to stop. It starts a host if it must, since one that is down
// would take the run up again later.
func (f *follower) cancel(ctx context.Context) {
	if f.screen.terminal == nil || f.options.json {
		f.screen.note("Cancelling. Press Ctrl-C again to stop waiting.")
	}
	outcome, failed := make(chan error, 1), make(chan struct{})
	f.cancelled, f.cancelFailed = outcome, failed
	go func() {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
		defer stop()
		var err error
		if usesLocalHost() {
			_, err = anyHost(ctx)
		}
		if err == nil {
			err = f.run.Cancel(ctx)
		}
		if outcome <- err; err != nil {
			close(failed)
		}
	}()
}

// leave says what becomes of a run that is no longer followed, and returns why.
func (f *follower) leave(why error) error {
	if f.cancelled == nil {
		f.screen.print("The run goes on. To follow it: " + f.app.command("attach", f.run.ID()))
	} else if err := <-f.cancelled; err != nil {
		f.screen.warn("could not cancel the run: %v", err)
		f.screen.print("To try again: " + f.app.command("cancel", f.run.ID()))
	}
	return why
}
