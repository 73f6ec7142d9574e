// Package follow shows a run as plain lines, for pipes, for --json, and for terminals that cannot
// redraw. If a person is at the keyboard, it sends what they type. Package tui does the same job
// on other terminals.
package follow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
)

// Options says how to follow a run.
type Options struct {
	// After is the sequence number of the last event to skip.
	After int64
	JSON  bool
	// CanLeave lets Ctrl-D end the command while the run goes on.
	CanLeave bool
}

// Run shows a run until it ends, and lets the user answer and steer it. It returns the
// error that the command should end with.
func Run(ctx context.Context, a *app.App, run *belay.Run, options Options) error {
	f := newFollower(a, conversation.Of(ctx, a, run), run, options)
	if err := f.watch(ctx); err != nil {
		return err
	}
	result, _, err := report.Ending{JSON: options.JSON, Undelivered: f.undelivered}.Print(ctx, a, run)
	if err != nil {
		return err
	}
	return exit.ForResult(result)
}

// follower holds the state of following one run. Only the goroutine that calls watch uses it.
type follower struct {
	app          *app.App
	conversation *conversation.Conversation
	run          *belay.Run
	options      Options
	printer      printer

	// pending holds the requests that wait for a person.
	pending []harness.Request
	// shown holds the time at which each request was shown, by its ID.
	shown map[string]time.Time

	outbox conversation.Outbox
	sent   chan conversation.Sent
	// undelivered holds what the user typed too late for this run.
	undelivered []string

	// cancelled is nil until the user cancels. It then receives the result of the cancellation.
	cancelled    chan error
	cancelFailed chan struct{}
	// quitting is set if the user has asked to leave once the run has ended.
	quitting bool
}

func newFollower(a *app.App, c *conversation.Conversation, run *belay.Run, options Options) *follower {
	return &follower{
		app: a, conversation: c, run: run, options: options, printer: newPrinter(a, run.ID()),
		shown: map[string]time.Time{}, sent: make(chan conversation.Sent, 1),
	}
}

type watched struct {
	batch runview.Batch
	err   error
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
	var lines <-chan terminal.Line
	if !info.Status.Finished() {
		defer f.app.Attend(ctx, f.run)()
		if !f.options.JSON {
			defer f.app.Listen()()
		}
		if f.app.Keyboard != nil {
			lines = f.app.Keyboard.Lines
		}
	}

	for batches := f.stream(ctx); ; f.sendNext(ctx) {
		select {
		case next, open := <-batches:
			if ctx.Err() != nil {
				return f.leave(context.Cause(ctx))
			} else if !open {
				f.drainOutbox(ctx)
				return nil
			}
			if err := f.show(next); err != nil {
				return f.leave(err)
			}
		case typed, open := <-lines:
			if !open {
				lines = nil
			} else if leave := f.handleLine(ctx, typed); leave {
				return f.leave(exit.OK)
			}
		case sent := <-f.sent:
			f.handleSent(sent)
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

// stream delivers the run's events.
func (f *follower) stream(ctx context.Context) <-chan watched {
	batches := make(chan watched)
	go func() {
		defer close(batches)
		for batch, err := range runview.Watch(ctx, f.run, f.options.After) {
			select {
			case batches <- watched{batch, err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return batches
}

func (f *follower) show(next watched) error {
	if next.err != nil {
		return report.ExplainGap(next.err)
	}
	for _, event := range next.batch.Events {
		var err error
		if f.options.JSON {
			err = f.app.PrintJSONLine(event)
		} else {
			err = f.printer.print(event)
		}
		if err != nil {
			return err
		}
	}
	f.pending = next.batch.Pending
	f.showRequests()
	return nil
}

// showRequests shows the requests that are new. A person at the keyboard gets one at a time.
func (f *follower) showRequests() {
	keyboard := f.app.Keyboard
	for i, request := range f.pending {
		if _, shown := f.shown[request.ID]; shown || keyboard != nil && i > 0 {
			continue
		}
		rows := f.printer.mark(request.RunID, report.Request(f.app.Screen, request))
		if keyboard == nil {
			f.shown[request.ID] = time.Now()
			rows = slices.Concat(rows, []string{"The run waits until you answer with:"}, report.AnswerCommands(f.app, f.run.ID(), request))
		} else {
			f.shown[request.ID] = keyboard.DiscardTyping()
			rows = append(rows, choices(f.app.Screen, request)...)
		}
		f.app.Screen.Print(rows...)
	}
}

// cancel asks the run to stop.
func (f *follower) cancel(ctx context.Context) {
	f.app.Screen.Note("Cancelling. Press Ctrl-C again to stop waiting.")
	done, failed := make(chan error, 1), make(chan struct{})
	f.cancelled, f.cancelFailed = done, failed
	go func() {
		err := app.Cancel(ctx, f.run)
		done <- err
		if err != nil {
			close(failed)
		}
	}()
}

// leave tells the user what happens to a run that is no longer followed. It returns its
// argument.
func (f *follower) leave(why error) error {
	if f.cancelled == nil {
		report.LeftGoing(f.app, f.run)
	} else if err := <-f.cancelled; err != nil {
		report.CancelFailed(f.app, f.run, err)
	}
	return why
}
