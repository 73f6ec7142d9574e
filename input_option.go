package belay

import (
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// InputOption adjusts any input to a run. The other types of option each suit
// only some inputs, so one that would mean nothing does not compile.
//
// A method that takes options sends a signal and waits for the run's answer: nil
// if it took the input, and a [*github.com/belay/belay/harness.Rejection]
// if it did not.
type InputOption interface {
	MessageOption
	DecisionOption
}

// MessageOption adjusts [Run.Steer] and [Run.FollowUp]. An [InputOption] is one.
type MessageOption interface {
	applier
	forMessage()
}

// DecisionOption adjusts [Run.Approve], [Run.Deny] and [Run.Resolve]. An
// [InputOption] is one.
type DecisionOption interface {
	ApproveOption
	DenyOption
}

// ApproveOption adjusts [Run.Approve]. A [DecisionOption] is one.
type ApproveOption interface {
	applier
	forApprove()
}

// DenyOption adjusts [Run.Deny]. A [DecisionOption] is one.
type DenyOption interface {
	applier
	forDeny()
}

// WithID makes an input idempotent: sent again with the same ID, it does nothing
// and gets the first answer.
func WithID(id string) InputOption { return option(func(in *input) { in.ID = id }) }

// WithAttachments adds parts from [Client.Upload] to a message.
func WithAttachments(parts ...model.Part) MessageOption {
	return option(func(in *input) { in.Parts = append(in.Parts, parts...) })
}

// WithHash makes a decision count only if the request has this hash, and so is the
// one that the reviewer saw.
func WithHash(hash string) DecisionOption { return option(func(in *input) { in.Hash = hash }) }

// WithReason records why a decision was made. It replaces a denial's own reason.
func WithReason(reason string) DecisionOption {
	return option(func(in *input) { in.Reason = reason })
}

// ForSession extends an approval to the later calls of the session that have the
// request's scope.
func ForSession() ApproveOption { return option(func(in *input) { in.ForSession = true }) }

// Final makes a denial stop the run.
func Final() DenyOption { return option(func(in *input) { in.Final = true }) }

type applier interface{ apply(*input) }

// option is every type of option. The function that makes one says which it is.
type option func(*input)

func (o option) apply(in *input) { o(in) }
func (option) forMessage()       {}
func (option) forApprove()       {}
func (option) forDeny()          {}

func newInput[O applier](signal wire.Signal, options []O) input {
	in := input{signal}
	for _, option := range options {
		option.apply(&in)
	}
	return in
}
