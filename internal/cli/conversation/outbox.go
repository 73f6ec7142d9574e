package conversation

import (
	"context"
	"errors"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
)

// Sent is an input that a run has accepted or, if Err is set, has not.
type Sent struct {
	Input
	Err error
}

// CameTooLate reports whether the input is a message, and the run ended before it arrived.
func (s Sent) CameTooLate() bool {
	rejection, rejected := errors.AsType[*harness.Rejection](s.Err)
	return rejected && rejection.Reason == harness.RejectRunFinished && s.RequestID == ""
}

// Outbox holds the inputs that a run has not yet accepted, and lets them be sent one at a time
// and in order. It is not safe for concurrent use.
type Outbox struct {
	queue   []Input
	sending bool
}

// Add queues an input.
func (o *Outbox) Add(in Input) { o.queue = append(o.queue, in) }

// Waiting returns the inputs that have not been accepted, oldest first.
func (o *Outbox) Waiting() []Input { return o.queue }

// Next returns the function that sends the oldest input, for another goroutine to call. It returns
// nil if there is no input, or if [Outbox.Done] has not been called for the last one.
func (o *Outbox) Next(ctx context.Context, run *belay.Run) func() Sent {
	if o.sending || len(o.queue) == 0 {
		return nil
	}
	o.sending = true
	first := o.queue[0]
	return func() Sent { return Sent{first, first.Send(ctx, run)} }
}

// Done removes the input that was being sent.
func (o *Outbox) Done() { o.queue, o.sending = o.queue[1:], false }
