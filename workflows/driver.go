package workflows

import (
	"fmt"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/wire"
)

// Driver decides how a run proceeds. A definition chooses one by its name.
//
// Drive is Temporal workflow code, and is replayed after a crash. Given the same
// answers from its [Run], it must make the same calls in the same order: no I/O,
// clock, randomness, goroutines or ranging over maps. Changing the order of its
// calls breaks the runs that are open, so register such a change as a new version, beside
// the old one.
type Driver struct {
	Name string
	// Version is optional. A definition must name the same one.
	Version int
	// Controls lists the optional inputs that Drive handles. The others are rejected
	// as unsupported. Approvals, replies and cancellation always work.
	Controls []Control
	// Drive returns the run's answer. An error ends the run. An [*Ending] gives the
	// status to end with, and any other error means that the run failed. Return the
	// errors of Run's methods, wrapped or not, unless you mean to handle them.
	Drive func(run *Run) (Text, error)
}

// Control is an input that a driver may support.
type Control string

// The controls.
const (
	// Steer messages enter the conversation in [Run.CallModel], [Run.TakeInput] and
	// [Run.EndTurn].
	Steer Control = wire.SignalSteer
	// FollowUp messages enter the conversation in [Run.EndTurn].
	FollowUp Control = wire.SignalFollowUp
)

// Text refers to text in the store. Passing a reference keeps the text out of
// Temporal's history. A Text is valid only within its run. The zero value is the empty
// text.
type Text struct {
	Ref string `json:"ref,omitempty"`
	// Preview is at most the first 256 bytes, and is empty on a worker in private
	// mode. If a decision depends on the text, get all of it with [Run.Read].
	Preview string `json:"preview,omitempty"`
}

// Literal returns a [Text] for a string from the driver itself. The string goes into
// Temporal's history, so keep it short.
func Literal(s string) Text { return Text{Preview: s} }

func toWire(texts []Text) []wire.Text {
	converted := make([]wire.Text, len(texts))
	for i, text := range texts {
		converted[i] = wire.Text(text)
	}
	return converted
}

// Ending is an error that says how a run ends.
type Ending struct {
	Status harness.Status
	Reason string
	// Message explains why the run ended. Text is its final or partial answer, if any.
	Message, Text Text
}

// Stop returns the error that ends a run as stopped.
func Stop(reason, message string) error {
	return &Ending{Status: harness.Stopped, Reason: reason, Message: Literal(message)}
}

// fail returns the error that ends a run as failed.
func fail(reason, message string) *Ending {
	return &Ending{Status: harness.Failed, Reason: reason, Message: Literal(message)}
}

func (e *Ending) Error() string {
	return fmt.Sprintf("%s (%s): %s", e.Status, e.Reason, e.Message.Preview)
}

func (e *Ending) outcome() wire.Outcome {
	return wire.Outcome{Status: e.Status, Reason: e.Reason, Error: wire.Text(e.Message), Text: wire.Text(e.Text)}
}

// asError returns an outcome as an [*Ending], or nil if there is no outcome.
func asError(o *wire.Outcome) error {
	if o == nil {
		return nil
	}
	return &Ending{Status: o.Status, Reason: o.Reason, Message: Text(o.Error), Text: Text(o.Text)}
}
