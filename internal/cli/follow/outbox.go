package follow

import (
	"context"
	"errors"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/terminal"
)

// outbox sends what the user types to the run, in order, while the screen goes on.
type outbox struct {
	queue []queuedInput
	// done receives the answer to the first of the queue.
	done chan error
}

type queuedInput struct {
	deliver delivery
	text    string
	// request is the one that it answers. With none, it steers.
	request string
}

// send takes a typed line as the answer to the request on show, or else as steering.
func (f *follower) send(ctx context.Context, line string) {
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
	if f.outbox.queue = append(f.outbox.queue, l); len(f.outbox.queue) == 1 {
		f.post(ctx)
	}
}

func (f *follower) post(ctx context.Context) {
	done, first := make(chan error, 1), f.outbox.queue[0]
	f.outbox.done = done
	go func() { done <- first.deliver(ctx, f.run) }()
}

func (f *follower) delivered(ctx context.Context, err error) {
	sent := f.outbox.queue[0]
	if f.outbox.queue = f.outbox.queue[1:]; len(f.outbox.queue) > 0 {
		f.post(ctx)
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

// drainOutbox waits for the answers that a finished run owes.
func (f *follower) drainOutbox(ctx context.Context) {
	for len(f.outbox.queue) > 0 {
		f.delivered(ctx, <-f.outbox.done)
	}
}
