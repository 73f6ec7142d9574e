package harness

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/model"
)

// CompletionPolicy judges whether an answer finishes its turn. It runs on a
// worker, and again after a crash. An error fails the run.
type CompletionPolicy interface {
	Judge(ctx context.Context, candidate Candidate) (Verdict, error)
}

// CompletionFunc makes a function a [CompletionPolicy].
type CompletionFunc func(ctx context.Context, candidate Candidate) (Verdict, error)

// Judge calls f.
func (f CompletionFunc) Judge(ctx context.Context, candidate Candidate) (Verdict, error) {
	return f(ctx, candidate)
}

// Candidate is an answer that awaits judgement.
//
// Its two functions are durable: when the policy runs again, calls made in the
// same order return what they did before. Return their errors, wrapped or not.
type Candidate struct {
	Identity Identity
	RunID    string
	// Request is what the user asked in this turn.
	Request string
	Answer  string

	// CallModel asks the model of a granted role, with no tools, at the cost of
	// the run's budget.
	CallModel func(ctx context.Context, role, instructions, prompt string) (model.Reply, error)
	// CallTool runs a granted tool on the host's authority: through the journal,
	// with no approval and no tool budget. A policy's denial stands. If nobody
	// can tell what became of the call, its failure has the kind "unknown".
	CallTool func(ctx context.Context, name string, args json.RawMessage) (Output, error)
}

// VerdictAction is what a [CompletionPolicy] wants done.
type VerdictAction string

// The actions of a verdict.
const (
	Accept     VerdictAction = "accept"
	Revise     VerdictAction = "revise"      // send Instruction to the model, for one revision of the budget
	Stop       VerdictAction = "stop"        // end the run as stopped
	AwaitInput VerdictAction = "await_input" // put Instruction to the user as a question
)

// Bounds of a [Verdict].
const (
	MaxVerdictBytes = 8192
	MaxEvidence     = 32
)

// Verdict is a [CompletionPolicy]'s answer.
type Verdict struct {
	Action      VerdictAction `json:"action"`
	Reason      string        `json:"reason,omitempty"`
	Instruction string        `json:"instruction,omitempty"`
	// Evidence refers to what the verdict rests on, such as commands or files.
	Evidence []string `json:"evidence,omitempty"`
	// Output, with Accept, becomes the run's structured output. It does not
	// count towards the verdict's size.
	Output json.RawMessage `json:"-"`
}

// Validate reports a verdict that would fail the run as "invalid_completion".
func (v Verdict) Validate() error {
	switch v.Action {
	case Accept:
	case Stop:
		if v.Reason == "" {
			return fmt.Errorf("the verdict %q needs a reason", v.Action)
		}
	case Revise, AwaitInput:
		if v.Instruction == "" {
			return fmt.Errorf("the verdict %q needs an instruction", v.Action)
		}
	default:
		return fmt.Errorf("unknown verdict %q: use accept, revise, stop or await_input", v.Action)
	}
	if len(v.Evidence) > MaxEvidence {
		return fmt.Errorf("the verdict has %d evidence references; the limit is %d", len(v.Evidence), MaxEvidence)
	}
	if v.Output != nil && !json.Valid(v.Output) {
		return fmt.Errorf("the output of the verdict %q is not JSON", v.Action)
	}
	return within("the verdict", v, MaxVerdictBytes)
}
