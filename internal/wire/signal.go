package wire

import (
	"encoding/json"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/model"
)

// The signals that people and clients send.
const (
	SignalApproval = "approval"
	SignalSteer    = "steer"
	SignalFollowUp = "follow_up"
	SignalReply    = "reply"
	SignalResolve  = "resolve"
	SignalResume   = "resume"
)

// InputSignals lists every signal that people and clients may send.
var InputSignals = []string{SignalSteer, SignalFollowUp, SignalApproval, SignalReply, SignalResolve, SignalRevise, SignalResume}

// The signals between the workflows of one tree.
const (
	// SignalSettled delivers a [WakeUp] to its owner, such as when another run of the
	// tree received the answer to the owner's request. Its payload is the wake-up's
	// name.
	SignalSettled = "settled"
	// SignalWaiting tells the root that a descendant has started or stopped waiting
	// for a person, or being paused. Its payload is a [Waiting].
	SignalWaiting = "waiting"
)

// SeveralPayloads is the encoding of a placeholder payload. A worker puts the
// placeholder in a signal that came with more than one payload, so that the workflow
// can reject it.
const SeveralPayloads = "belay/several"

// MaxSignalBytes limits the payload of a signal. It leaves room for the longest
// allowed text, even if JSON escapes every character of it.
const MaxSignalBytes = 7 * harness.MaxInputBytes

// Signal is the payload of every input signal. Each signal uses only some of the
// fields.
type Signal struct {
	// ID makes the input idempotent: a second signal with the same ID does nothing.
	ID string `json:"id,omitempty"`
	// Stored means that this payload is only a reference. The full one is in the
	// store, under ID.
	Stored bool `json:"stored,omitempty"`
	// User, if set, must be the run's user or one of its reviewers.
	User string `json:"user,omitempty"`
	// By records who sent the input, if the sender acts for the whole tenant and so
	// has no User.
	By string `json:"by,omitempty"`

	Text  string       `json:"text,omitempty"`
	Parts []model.Part `json:"parts,omitempty"`

	RequestID string `json:"request_id,omitempty"`
	// Hash, if set, must equal the hash of the request.
	Hash       string `json:"hash,omitempty"`
	Approved   *bool  `json:"approved,omitempty"`
	ForSession bool   `json:"for_session,omitempty"`
	Final      bool   `json:"final,omitempty"`
	Reason     string `json:"reason,omitempty"`
	// Arguments approves the call with these arguments in place of its own. A client then leaves
	// Approved unset, so that a worker which does not know this field rejects the signal.
	Arguments json.RawMessage `json:"arguments,omitempty"`

	EffectID string             `json:"effect_id,omitempty"`
	As       harness.Resolution `json:"as,omitempty"`
}

// Content returns what the sender says, as the parts of a message.
func (s Signal) Content() []model.Part {
	return append(model.NewMessage(model.User, s.Text).Parts, s.Parts...)
}

// Delivery is a batch of signals, in the order of their arrival.
type Delivery struct {
	Signals []RawSignal `json:"signals"`
}

// RawSignal is a signal as it arrived.
type RawSignal struct {
	Name string `json:"name"`
	// Payload is kept as bytes because it may not be valid JSON, and because base64
	// grows it by only a third.
	Payload []byte `json:"payload,omitempty"`
	// Refusal is set if the workflow has already found a reason to reject the signal.
	Refusal *harness.Rejection `json:"refusal,omitempty"`
}

// Waiting reports that a run has started or stopped waiting for a person, or being paused.
type Waiting struct {
	Run  runid.Key `json:"run"`
	Wait Wait      `json:"wait"`
	// Over is true if the wait has ended.
	Over bool `json:"over,omitempty"`
	// Unanswered is true if the input timeout ended the wait, which cancels the whole
	// tree.
	Unanswered bool `json:"unanswered,omitempty"`
}
