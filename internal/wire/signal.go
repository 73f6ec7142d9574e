package wire

import (
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// The signals that people and clients send.
const (
	SignalApproval = "approval"
	SignalSteer    = "steer"
	SignalFollowUp = "follow_up"
	SignalReply    = "reply"
	SignalResolve  = "resolve"
)

// InputSignals lists them.
var InputSignals = []string{SignalSteer, SignalFollowUp, SignalApproval, SignalReply, SignalResolve, SignalRevise}

// The signals between the workflows of one tree.
const (
	// SignalSettled tells a request's owner that another run took the answer.
	// Its payload is the request's ID.
	SignalSettled = "settled"
	// SignalWaiting tells the root that a child began or ceased to wait for a
	// person. Its payload is a [Waiting].
	SignalWaiting = "waiting"
)

// SeveralPayloads is the encoding that stands for the payloads of a signal that
// has more than one.
const SeveralPayloads = "belay/several"

// MaxSignalBytes leaves room for the longest text, even if every character of
// it is escaped.
const MaxSignalBytes = 7 * harness.MaxInputBytes

// Signal is the payload of every input signal; each uses some of the fields.
type Signal struct {
	// ID makes a resend do nothing.
	ID string `json:"id,omitempty"`
	// Stored says that the whole payload is in the store, under its ID.
	Stored bool `json:"stored,omitempty"`
	// User, if set, must be the run's user or one of its reviewers.
	User string `json:"user,omitempty"`
	// By names a sender who acts for the whole tenant.
	By string `json:"by,omitempty"`

	Text  string       `json:"text,omitempty"`
	Parts []model.Part `json:"parts,omitempty"`

	RequestID string `json:"request_id,omitempty"`
	// Hash, if set, must be the request's.
	Hash       string `json:"hash,omitempty"`
	Approved   *bool  `json:"approved,omitempty"`
	ForSession bool   `json:"for_session,omitempty"`
	Final      bool   `json:"final,omitempty"`
	Reason     string `json:"reason,omitempty"`

	EffectID string             `json:"effect_id,omitempty"`
	As       harness.Resolution `json:"as,omitempty"`
}

// Content returns what the sender says, as the parts of a message.
func (s Signal) Content() []model.Part {
	return append(model.NewMessage(model.User, s.Text).Parts, s.Parts...)
}
