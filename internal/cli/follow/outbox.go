package follow

import (
	"context"
	"errors"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/terminal"
)

// outbox holds what the user has typed and the run has not yet accepted. Inputs are sent
// in order, in the background, so that events keep being shown.
type outbox struct {
	queue []queuedInput
	// done receives the result of sending the first input in the queue.
	done chan error
}

// queuedInput is one typed line in the outbox.
type queuedInput struct {
	deliver delivery
	text    string
	// request is the ID of the request that the line answers. It is empty if the line steers
	// the run.
	request string
}

// queueInput queues a typed line. The line answers the request that is being shown if it can,
// and otherwise steers the run.
func (f *follower) queueInput(ctx context.Context, line string) {
	if line == "" {
		return
	}
	l := queuedInput{text: line, deliver: func(ctx context.Context, run *belay.Run) error { return run.Steer(ctx, line) }}
	if len(f.pending) > 0 {
		if answer := parseAnswer(f.pending[0], line); answer != nil {
			l.deliver, l.request = answer, f.pending[0].ID
			f.answered[l.request], f.pending, f.stale = true, nil, true
			f.draw()
		}
	}
	f.outbox.queue = append(f.outbox.queue, l)
	if len(f.outbox.queue) == 1 {
		f.sendFirst(ctx)
	}
}

// sendFirst starts to send the first input in the queue.
func (f *follower) sendFirst(ctx context.Context) {
	done, first := make(chan error, 1), f.outbox.queue[0]
	f.outbox.done = done
	go func() { done <- first.deliver(ctx, f.run) }()
}

// handleSent handles the result of sending the first input, and starts to send the next.
func (f *follower) handleSent(ctx context.Context, err error) {
	sent := f.outbox.queue[0]
	f.outbox.queue = f.outbox.queue[1:]
	if len(f.outbox.queue) > 0 {
		f.sendFirst(ctx)
	}
	if err == nil {
		return
	}
	if rejection, ok := errors.AsType[*harness.Rejection](err); ok && rejection.Reason == harness.RejectRunFinished && sent.request == "" {
		f.undelivered = append(f.undelivered, sent.text)
		return
	}
	f.screen.Warn("%q was not taken: %v", terminal.Shorten(sent.text, 60), err)
	delete(f.answered, sent.request)
	f.stale = true
}

// drainOutbox waits until a finished run has accepted or refused every queued input.
func (f *follower) drainOutbox(ctx context.Context) {
	for len(f.outbox.queue) > 0 {
		f.handleSent(ctx, <-f.outbox.done)
	}
}
