package workflows

import (
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
)

// A delivery is bounded in count and bytes, to stay within Temporal's payloads.
const (
	maxDeliverySignals = 64
	maxDeliveryBytes   = 64 << 10
)

// inbox passes signals to the store, which keeps the queues and the IDs seen. So
// there is nothing to carry across continue-as-new but an empty inbox.
type inbox struct {
	channels   []workflow.ReceiveChannel
	delivering bool
	closed     bool
	// settled holds the IDs of this run's requests that have been answered.
	settled map[string]bool
}

func (in *inbox) empty() bool {
	return !slices.ContainsFunc(in.channels, func(c workflow.ReceiveChannel) bool { return c.Len() > 0 })
}

// listen handles signals until the run ends.
func (r *Run) listen() {
	r.inbox.settled = map[string]bool{}
	for _, name := range slices.Concat(wire.InputSignals, []string{wire.SignalSettled, wire.SignalWaiting}) {
		r.inbox.channels = append(r.inbox.channels, workflow.GetSignalChannel(r.ctx, name))
	}
	workflow.Go(r.ctx, func(ctx workflow.Context) {
		r := &Run{ctx: ctx, execution: r.execution}
		for workflow.Await(ctx, func() bool { return !r.inbox.empty() }) == nil {
			r.inbox.delivering = true
			r.hearFamily()
			// After the end, clients read the result as the rejection.
			if signals := r.collect(); len(signals) > 0 && !r.inbox.closed {
				r.deliver(signals)
			}
			r.inbox.delivering = false
		}
	})
}

// drain waits until every signal that has arrived is answered.
func (r *Run) drain() {
	r.awaitCalmly(func() bool { return !r.inbox.delivering && r.inbox.empty() })
}

// hearFamily handles the signals from other runs of the tree.
func (r *Run) hearFamily() {
	var request string
	for workflow.GetSignalChannel(r.ctx, wire.SignalSettled).ReceiveAsync(&request) {
		r.inbox.settled[request] = true
	}
	for {
		var waiting wire.Waiting
		if !workflow.GetSignalChannel(r.ctx, wire.SignalWaiting).ReceiveAsync(&waiting) {
			return
		}
		r.noteWaiting(waiting)
	}
}

// collect takes payloads as they came, so that a malformed one is rejected with
// an event rather than dropped by the SDK.
func (r *Run) collect() (signals []wire.RawSignal) {
	size := 0
	for _, name := range wire.InputSignals {
		for channel := workflow.GetSignalChannel(r.ctx, name); len(signals) < maxDeliverySignals && size < maxDeliveryBytes; {
			var value converter.RawValue
			if !channel.ReceiveAsync(&value) {
				break
			}
			signal := r.screen(name, value.Payload().GetData())
			signals, size = append(signals, signal), size+len(signal.Payload)
		}
	}
	return signals
}

func (r *Run) screen(name string, payload []byte) wire.RawSignal {
	if len(payload) > wire.MaxSignalBytes {
		return wire.RawSignal{Name: name, Refusal: &harness.Rejection{
			Reason: harness.RejectInvalid, Message: fmt.Sprintf("the signal is %d bytes; the limit on its text is %d", len(payload), harness.MaxInputBytes),
		}}
	}
	signal := wire.RawSignal{Name: name, Payload: payload}
	switch control := Control(name); {
	case name == wire.SignalRevise && r.driver.Name == wire.PlanDriver:
	case control != Steer && control != FollowUp && name != wire.SignalRevise, slices.Contains(r.driver.Controls, control):
	case r.driver.Name == "":
		signal.Refusal = &harness.Rejection{Reason: harness.RejectRunFinished, Message: "the run could not start"}
	default:
		signal.Refusal = &harness.Rejection{Reason: harness.RejectUnsupported, Message: fmt.Sprintf("the %s driver takes no %s", r.driver.Name, name)}
	}
	return signal
}

func (r *Run) deliver(signals []wire.RawSignal) {
	answered, err := perform[[]wire.Settled](r, wire.Receive, signals[0].Name, wire.Delivery{Signals: signals})
	if ending, ok := errors.AsType[*Ending](err); ok {
		// The run has ended in the store, or was reset. Nothing else would tell a
		// driver that is waiting for a person.
		r.interrupt(ending)
	}
	r.tell(answered)
}

// tell ends the waits, here or in other runs of the tree, for what is settled.
func (r *Run) tell(answered []wire.Settled) {
	for _, settled := range answered {
		if settled.Owner == r.key {
			r.inbox.settled[settled.Request] = true
		} else {
			r.signal(settled.Owner, wire.SignalSettled, settled.Request)
		}
	}
}
