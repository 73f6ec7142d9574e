package belay

import (
	"encoding/json"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// InputOption is an option that every method for sending input to a run accepts. The
// other option types are each accepted by only some methods, so passing an option
// where it has no meaning is a compile error.
//
// Each of these methods sends a signal and waits for the run to answer. It returns nil
// if the run accepted the input, and a
// [*github.com/belay/belay/harness.Rejection] if it did not.
type InputOption interface {
	MessageOption
	DecisionOption
}

// MessageOption is an option of [Run.Steer] and [Run.FollowUp]. Every [InputOption] is
// also a MessageOption.
type MessageOption interface {
	applier
	forMessage()
}

// DecisionOption is an option of [Run.Approve], [Run.Deny] and [Run.Resolve]. Every
// [InputOption] is also a DecisionOption.
type DecisionOption interface {
	ApproveOption
	DenyOption
}

// ApproveOption is an option of [Run.Approve]. Every [DecisionOption] is also an
// ApproveOption.
type ApproveOption interface {
	applier
	forApprove()
}

// DenyOption is an option of [Run.Deny]. Every [DecisionOption] is also a DenyOption.
type DenyOption interface {
	applier
	forDeny()
}

// WithID makes an input idempotent. If it is sent again with the same ID, it has no
// effect, and gets the same answer as the first time.
func WithID(id string) InputOption { return option(func(in *input) { in.ID = id }) }

// WithAttachments adds parts from [Client.Upload] to a message.
func WithAttachments(parts ...model.Part) MessageOption {
	return option(func(in *input) { in.Parts = append(in.Parts, parts...) })
}

// WithHash makes a decision apply only if the request has this hash. Use it to be sure
// that the request is the one that the reviewer saw.
func WithHash(hash string) DecisionOption { return option(func(in *input) { in.Hash = hash }) }

// WithReason records why a decision was made. It overrides the reason that is passed
// to [Run.Deny].
func WithReason(reason string) DecisionOption {
	return option(func(in *input) { in.Reason = reason })
}

// ForSession also approves every later call in the session that has the same scope as
// this request.
func ForSession() ApproveOption { return option(func(in *input) { in.ForSession = true }) }

// WithArguments approves a call with these arguments in place of its own. They must fit the tool's
// schema, or the approval is rejected and the request stays open. The policies then judge the edited
// call, and may still deny it. The model is told what was changed.
func WithArguments(arguments json.RawMessage) ApproveOption {
	return option(func(in *input) { in.Arguments = arguments })
}

// Final makes a denial stop the run.
func Final() DenyOption { return option(func(in *input) { in.Final = true }) }

type applier interface{ apply(*input) }

// option implements all the option types. The return type of the function that creates
// an option decides which methods accept it.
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
