// Package follow shows a run to a person as it goes. It prints the events, asks for
// approvals and answers, sends what the user types, and prints the result.
package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
)

const (
	frameInterval = 80 * time.Millisecond
	// CancelTimeout is how long a command waits for a cancellation to take effect.
	CancelTimeout = 15 * time.Second
)

// Options says how to follow a run.
type Options struct {
	// After is the sequence number of the last event to skip.
	After int64
	JSON  bool
	// CanLeave lets Ctrl-D end the command while the run goes on.
	CanLeave bool
	// conversation leaves out the headings and hints that a conversation does not repeat for
	// each run.
	conversation bool
}

// Run shows a run until it ends, and lets the user answer and steer it. It returns the
// error that the command should end with.
func Run(ctx context.Context, a *app.App, run *belay.Run, options Options) error {
	f := newFollower(a, run, options)
	if err := f.watch(ctx); err != nil {
		return err
	}
	return f.printOutcome(ctx)
}

// follower holds the state of following one run. Only the goroutine that calls watch uses
// it.
type follower struct {
	app     *app.App
	screen  *terminal.Screen
	run     *belay.Run
	view    view
	options Options

	// seen is the last event that was shown. backlog is the last event that is known to be
	// stored.
	seen, backlog int64
	// pending holds the requests that wait for a person. If stale is set, it must be read
	// again.
	pending []harness.Request
	stale   bool
	// offered holds the IDs of the requests that have been shown. answered holds the IDs of
	// those whose answer is being sent.
	offered, answered map[string]bool

	outbox outbox
	// undelivered holds what the user typed too late for this run.
	undelivered []string
	// cancelled is nil until the user cancels. It then receives the result of the
	// cancellation.
	cancelled    chan error
	cancelFailed chan struct{}
	frame        int
	catchingUp   bool
}

// Turn follows one run of a conversation. A run that fails is not an error. next is any
// text that the user typed too late for the run to read.
func Turn(ctx context.Context, a *app.App, run *belay.Run) (next string, err error) {
	f := newFollower(a, run, Options{CanLeave: true, conversation: true})
	if err := f.watch(ctx); err != nil {
		return "", err
	}
	if err := f.printOutcome(ctx); err != nil && !errors.As(err, new(exit.Status)) {
		return "", err
	}
	return strings.Join(f.undelivered, "\n"), nil
}

func newFollower(a *app.App, run *belay.Run, options Options) *follower {
	return &follower{
		app: a, screen: a.Screen, run: run,
		view:    view{screen: a.Screen, run: run, quietStart: options.conversation, paused: map[string]string{}, resumeCommand: a.ShellCommand("resume", run.ID())},
		options: options, seen: options.After, stale: true, offered: map[string]bool{}, answered: map[string]bool{},
	}
}

// watch shows events and handles the keyboard. It returns nil once the run has ended, or
// an error if the user or a failure stops the following first.
func (f *follower) watch(outer context.Context) error {
	interrupts, restore := f.app.Signals.Divert()
	defer restore()
	if errors.Is(context.Cause(outer), exit.Cancelled) { // Ctrl-C came while the run was starting.
		f.cancel(outer)
		return f.leave(exit.Cancelled)
	}
	ctx, stop := context.WithCancel(outer)
	defer stop()
	info, err := f.run.Info(ctx)
	if err != nil {
		return err
	}
	f.backlog = info.LastSeq
	var entries <-chan terminal.Entry
	if !info.Status.Finished() {
		defer f.app.KeepHostUp(ctx)()
		defer f.app.ReportMissingWorker(ctx, f.run)()
		if !f.options.JSON {
			defer f.app.Listen()()
		}
		if f.app.Keyboard != nil {
			entries = f.app.Keyboard.Entries
		}
	}
	defer f.screen.SetLive(nil)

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
			} else if typed.EOF && f.options.CanLeave {
				return f.leave(exit.OK)
			}
			f.queueInput(ctx, typed.Text)
		case err := <-f.outbox.done:
			f.handleSent(ctx, err)
		case <-f.cancelFailed:
			return f.leave(exit.Cancelled)
		case <-interrupts:
			if f.cancelled != nil {
				return f.leave(exit.Cancelled)
			}
			f.cancel(ctx)
		}
	}
}

type streamed struct {
	event harness.Event
	err   error
}

// stream delivers the run's events, each with its full data.
func (f *follower) stream(ctx context.Context) <-chan streamed {
	events := make(chan streamed)
	go func() {
		defer close(events)
		for event, err := range f.run.Events(ctx, f.options.After) {
			select {
			case events <- streamed{withFullData(ctx, f.run, event), err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return events
}

// withFullData loads the data of an event that was too large for the log and is stored as
// an artifact. If the user may not read the artifact, it returns the event unchanged.
func withFullData(ctx context.Context, run *belay.Run, event harness.Event) harness.Event {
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
	if f.options.JSON {
		return f.app.PrintJSONLine(next.event)
	}
	return f.view.show(next.event)
}

// offerRequests shows the requests that wait for a person. It asks the store, since
// a request in a replayed event may have been answered long ago.
func (f *follower) offerRequests(ctx context.Context) {
	info, err := f.run.Info(ctx)
	if err != nil {
		return // The next frame tries again, and the stream reports a lasting outage.
	}
	// Show the events that precede a request first. Wait for them only once, or a busy run
	// would never have its requests shown.
	f.catchingUp = !f.catchingUp && f.seen < info.LastSeq
	if f.catchingUp {
		f.backlog = info.LastSeq
		return
	}
	f.stale = false
	f.pending = slices.DeleteFunc(info.Pending, func(r harness.Request) bool { return f.answered[r.ID] })
	typing := f.app.Keyboard != nil
	for i, request := range f.pending {
		if f.offered[request.ID] || typing && i > 0 {
			continue
		}
		f.offered[request.ID] = true
		f.view.release()
		rows := f.view.mark(harness.Event{RunID: request.RunID}, DescribeRequest(f.screen, request))
		if !typing {
			rows = append(append(rows, "The run waits until you answer with:"), AnswerCommands(f.app, f.run.ID(), request)...)
		} else if !f.screen.CanRedraw() {
			rows = append(rows, choices(f.screen, request)...)
		}
		f.screen.Print(rows...)
	}
}

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

func (f *follower) draw() {
	if !f.screen.CanRedraw() || f.options.JSON {
		return
	}
	f.frame++
	spin := string(spinner[f.frame%len(spinner)]) + " "
	rows, typing := f.view.liveRows(), f.app.Keyboard != nil
	switch {
	case f.cancelled != nil:
		rows = append(rows, f.screen.Paint(terminal.Dim, spin+"Cancelling · Ctrl-C again to stop waiting"))
	case len(f.pending) > 0 && typing:
		rows = choices(f.screen, f.pending[0]) // Nothing else may come between a request and its prompt.
	case len(f.pending) > 0:
	case typing:
		rows = append(rows, f.screen.Paint(terminal.Dim, spin+f.view.doing()+" · type to steer · Ctrl-C cancels"))
	default:
		rows = append(rows, f.screen.Paint(terminal.Dim, spin+f.view.doing()+" · Ctrl-C cancels"))
	}
	f.screen.SetLive(rows)
}

// cancel asks the run to stop. If the local host is down, cancel starts it, because the
// host would otherwise resume the run at its next start.
func (f *follower) cancel(ctx context.Context) {
	if !f.screen.CanRedraw() || f.options.JSON {
		f.screen.Note("Cancelling. Press Ctrl-C again to stop waiting.")
	}
	done, failed := make(chan error, 1), make(chan struct{})
	f.cancelled, f.cancelFailed = done, failed
	go func() {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), CancelTimeout)
		defer stop()
		var err error
		if app.UsesLocalHost() {
			_, err = app.AnyHost(ctx)
		}
		if err == nil {
			err = f.run.Cancel(ctx)
		}
		if done <- err; err != nil {
			close(failed)
		}
	}()
}

// leave tells the user what happens to a run that is no longer followed. It returns its
// argument.
func (f *follower) leave(why error) error {
	if f.cancelled == nil {
		f.screen.Print("The run goes on. To follow it: " + f.app.ShellCommand("attach", f.run.ID()))
	} else if err := <-f.cancelled; err != nil {
		f.screen.Warn("could not cancel the run: %v", err)
		f.screen.Print("To try again: " + f.app.ShellCommand("cancel", f.run.ID()))
	}
	return why
}
