package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

// A delivery is bounded in count and bytes, to stay within Temporal's payloads.
const (
	maxDeliverySignals = 64
	maxDeliveryBytes   = 64 << 10
	maxNameBytes       = 48
)

// reservedPrefix begins the names of signals that the SDK lets no workflow read.
const reservedPrefix = "__temporal_"

// knownSignals is the order in which signals of different names are taken.
var knownSignals = slices.Concat([]string{wire.SignalSettled, wire.SignalWaiting}, wire.InputSignals)

// inbox passes signals to the store, which keeps the queues and the IDs seen. So
// there is nothing to carry across continue-as-new but an empty inbox.
type inbox struct {
	delivering bool
	closed     bool
	// settled holds the IDs of this run's requests that have been answered.
	settled map[string]bool
}

// unread returns the names of the signals that wait, known or not.
func (r *Run) unread() []string {
	names := workflow.GetUnhandledSignalNames(r.ctx) //workflowcheck:ignore They are sorted here.
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, reservedPrefix) })
}

// listen handles signals until the run ends.
func (r *Run) listen() {
	r.inbox.settled = map[string]bool{}
	for _, name := range wire.InputSignals {
		workflow.GetSignalChannel(r.ctx, name) // The Temporal UI offers the signals that have a channel.
	}
	workflow.Go(r.ctx, func(ctx workflow.Context) {
		r := &Run{ctx: ctx, execution: r.execution}
		for workflow.Await(ctx, func() bool { return len(r.unread()) > 0 }) == nil {
			r.inbox.delivering = true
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
	r.awaitCalmly(func() bool { return !r.inbox.delivering && len(r.unread()) == 0 })
}

// collect takes payloads as they came, so that a malformed one is rejected with
// an event rather than dropped by the SDK.
func (r *Run) collect() (signals []wire.RawSignal) {
	size := 0
	for _, name := range slices.Concat(knownSignals, r.unread()) {
		for channel := workflow.GetSignalChannel(r.ctx, name); len(signals) < maxDeliverySignals && size < maxDeliveryBytes; {
			var value converter.RawValue
			if !channel.ReceiveAsync(&value) {
				break
			}
			if !r.hearFamily(name, value.Payload().GetData()) {
				signal := r.screen(name, value.Payload())
				signals, size = append(signals, signal), size+len(signal.Payload)
			}
		}
	}
	return signals
}

// hearFamily handles a signal from another run of the tree, and reports whether
// it was one.
func (r *Run) hearFamily(name string, payload []byte) bool {
	var (
		request string
		waiting wire.Waiting
	)
	switch {
	case len(payload) > wire.MaxSignalBytes:
		return false
	case name == wire.SignalSettled && json.Unmarshal(payload, &request) == nil && request != "":
		r.inbox.settled[request] = true
	case name == wire.SignalWaiting && json.Unmarshal(payload, &waiting) == nil && r.plan != nil &&
		strings.HasPrefix(string(waiting.Run), string(r.key)+"/"):
		r.noteWaiting(waiting)
	default:
		return false
	}
	return true
}

// screen finds the faults of a signal that only the workflow can see.
func (r *Run) screen(name string, payload *commonpb.Payload) wire.RawSignal {
	signal := wire.RawSignal{Name: clip.Line(name, maxNameBytes)}
	refuse := func(reason, format string, args ...any) wire.RawSignal {
		signal.Refusal = &harness.Rejection{Reason: reason, Message: fmt.Sprintf(format, args...)}
		return signal
	}
	switch encoding, size := string(payload.GetMetadata()[converter.MetadataEncoding]), len(payload.GetData()); {
	case !slices.Contains(wire.InputSignals, name):
		return refuse(harness.RejectUnsupported, "%q is no input: send one of %s", signal.Name, strings.Join(wire.InputSignals, ", "))
	case encoding == wire.SeveralPayloads:
		return refuse(harness.RejectInvalid, "the signal has several payloads: send one signal for each")
	case size > wire.MaxSignalBytes:
		return refuse(harness.RejectInvalid, "the signal is %d bytes; the limit on its text is %d", size, harness.MaxInputBytes)
	case size > 0 && encoding != converter.MetadataEncodingJSON:
		return refuse(harness.RejectInvalid, "the signal's encoding is %.64q: send it as %s", encoding, converter.MetadataEncodingJSON)
	}

	signal.Payload = payload.GetData()
	switch control := Control(name); {
	case name == wire.SignalRevise && r.driver.Name == drivername.Plan:
	case control != Steer && control != FollowUp && name != wire.SignalRevise, slices.Contains(r.driver.Controls, control):
	case r.driver.Name == "":
		return refuse(harness.RejectRunFinished, "the run could not start")
	default:
		return refuse(harness.RejectUnsupported, "the %s driver takes no %s", r.driver.Name, name)
	}
	return signal
}

func (r *Run) deliver(signals []wire.RawSignal) {
	answered, err := perform[[]wire.WakeUp](r, wire.Receive, deliverySummary(signals), wire.Delivery{Signals: signals})
	if ending, ok := errors.AsType[*Ending](err); ok {
		// The run has ended in the store, or was reset. Nothing else would tell a
		// driver that is waiting for a person.
		r.interrupt(ending)
	}
	r.tell(answered)
}

// tell ends the waits, here or in other runs of the tree, for what is settled.
func (r *Run) tell(answered []wire.WakeUp) {
	for _, settled := range answered {
		if settled.Owner == r.key {
			r.inbox.settled[settled.Request] = true
		} else {
			r.signal(settled.Owner, wire.SignalSettled, settled.Request)
		}
	}
}

// deliverySummary shows no name that Belay does not know, since it may be anything.
func deliverySummary(signals []wire.RawSignal) string {
	if name := signals[0].Name; slices.Contains(wire.InputSignals, name) {
		return name
	}
	return "unknown signal"
}
