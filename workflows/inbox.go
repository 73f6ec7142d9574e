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

// These limits keep one batch of signals within Temporal's limit on a payload.
const (
	maxDeliverySignals = 64
	maxDeliveryBytes   = 64 << 10
	maxNameBytes       = 48
)

// reservedPrefix starts the names of Temporal's own signals, which a workflow may not
// read.
const reservedPrefix = "__temporal_"

// knownSignals fixes the order in which signals with different names are read.
var knownSignals = slices.Concat([]string{wire.SignalSettled, wire.SignalWaiting}, wire.InputSignals)

// inbox reads a run's signals and passes them to the Receive activity. The store keeps
// the queued messages and the IDs of the inputs that it has seen. An inbox that has
// been drained therefore has no state to carry across continue-as-new.
type inbox struct {
	exec *execution
	// listening is set once the coroutine that handles signals has started.
	listening bool
	// delivering is true while a batch of signals is on its way to the store.
	delivering bool
	// closed is set when the run is finishing. Later signals are dropped.
	closed bool
}

// unreadSignals returns the sorted names of the signals that have not been read,
// including names that Belay does not know.
func unreadSignals(ctx workflow.Context) []string {
	names := workflow.GetUnhandledSignalNames(ctx) //workflowcheck:ignore They are sorted here.
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, reservedPrefix) })
}

// listen starts a coroutine that handles signals until the workflow ends, unless it has
// been started already.
func (in *inbox) listen(ctx workflow.Context) {
	if in.listening {
		return
	}
	in.listening = true
	for _, name := range wire.InputSignals {
		workflow.GetSignalChannel(ctx, name) // The Temporal UI lists only signals that have a channel.
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for workflow.Await(ctx, func() bool { return len(unreadSignals(ctx)) > 0 }) == nil {
			in.delivering = true
			// A client whose signal is dropped sees that the run has finished.
			if signals := in.collect(ctx); len(signals) > 0 && !in.closed {
				in.deliver(ctx, signals)
			}
			in.delivering = false
		}
	})
}

// drain waits until every signal that has arrived has been accepted or rejected.
func (in *inbox) drain(ctx workflow.Context) {
	awaitIgnoringCancel(ctx, func() bool { return !in.delivering && len(unreadSignals(ctx)) == 0 })
}

// collect reads the next batch of signals. It does not let the SDK decode them,
// because the SDK would silently drop a malformed one, and Belay rejects it with an
// event.
func (in *inbox) collect(ctx workflow.Context) (signals []wire.RawSignal) {
	size := 0
	for _, name := range slices.Concat(knownSignals, unreadSignals(ctx)) {
		for channel := workflow.GetSignalChannel(ctx, name); len(signals) < maxDeliverySignals && size < maxDeliveryBytes; {
			var value converter.RawValue
			if !channel.ReceiveAsync(&value) {
				break
			}
			if !in.handleInternalSignal(ctx, name, value.Payload().GetData()) {
				signal := in.validateSignal(name, value.Payload())
				signals, size = append(signals, signal), size+len(signal.Payload)
			}
		}
	}
	return signals
}

// handleInternalSignal handles a signal from another run of the tree. It returns false
// if the signal is not a valid one of those.
func (in *inbox) handleInternalSignal(ctx workflow.Context, name string, payload []byte) bool {
	var (
		request string
		waiting wire.Waiting
	)
	switch {
	case len(payload) > wire.MaxSignalBytes:
		return false
	case name == wire.SignalSettled && json.Unmarshal(payload, &request) == nil && request != "":
		in.exec.wakeUps[request] = true
	case name == wire.SignalWaiting && json.Unmarshal(payload, &waiting) == nil && in.exec.state.Settings != nil &&
		strings.HasPrefix(string(waiting.Run), string(in.exec.key)+"/"):
		in.exec.recordWaiting(ctx, waiting)
	default:
		return false
	}
	return true
}

// validateSignal makes the checks that only the workflow can make: the signal's name,
// size and encoding, and whether the driver supports it. The Receive activity checks
// the rest, and records any refusal.
func (in *inbox) validateSignal(name string, payload *commonpb.Payload) wire.RawSignal {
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
	driver, control := in.exec.driver, Control(name)
	isOptional := control == Steer || control == FollowUp || name == wire.SignalRevise
	isSupported := slices.Contains(driver.Controls, control) || name == wire.SignalRevise && driver.Name == drivername.Plan
	switch {
	case !isOptional || isSupported:
		return signal
	case in.exec.beginning && name == wire.SignalRevise:
		return refuse(harness.RejectUnsupported, "the run has not begun, and has no plan yet")
	case in.exec.beginning:
		return signal // If the driver turns out not to take it, the result lists it as unapplied.
	case driver.Name == "":
		return refuse(harness.RejectRunFinished, "the run could not start")
	default:
		return refuse(harness.RejectUnsupported, "the %s driver takes no %s", driver.Name, name)
	}
}

func (in *inbox) deliver(ctx workflow.Context, signals []wire.RawSignal) {
	answered, err := runStep[[]wire.WakeUp](ctx, in.exec, wire.Receive, deliverySummary(signals), wire.Delivery{Signals: signals})
	if ending, ok := errors.AsType[*Ending](err); ok {
		// The run has ended in the store, or its workflow was reset. A driver that is
		// waiting for a person runs no activity, and so would never find that out.
		in.exec.interrupt(ending)
	}
	in.exec.wakeWaiters(ctx, answered)
}

// deliverySummary labels a batch in the Temporal UI. It never shows an unknown name,
// because the sender chose that text.
func deliverySummary(signals []wire.RawSignal) string {
	if name := signals[0].Name; slices.Contains(wire.InputSignals, name) {
		return name
	}
	return "unknown signal"
}
