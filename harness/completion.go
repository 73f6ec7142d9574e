package harness

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay/model"
)

// CompletionPolicy decides whether an answer finishes its turn. It runs on a worker,
// and may run again after a crash. If it returns an error, the run fails.
type CompletionPolicy interface {
	Judge(ctx context.Context, candidate Candidate) (Verdict, error)
}

// CompletionFunc adapts a function to the [CompletionPolicy] interface.
type CompletionFunc func(ctx context.Context, candidate Candidate) (Verdict, error)

// Judge calls f.
func (f CompletionFunc) Judge(ctx context.Context, candidate Candidate) (Verdict, error) {
	return f(ctx, candidate)
}

// Candidate is an answer that a [CompletionPolicy] is asked to judge.
//
// Its functions are durable: if the policy runs again and makes its calls in
// the same order, they return the stored results. The policy must return any error
// that they give it, and may wrap the error.
type Candidate struct {
	Identity Identity
	RunID    string
	// Request is what the user asked in this turn.
	Request string
	Answer  string

	// CallModel calls the model of a granted role, with no tools. The call is charged
	// to the run's budget.
	CallModel func(ctx context.Context, role, instructions, prompt string) (model.Reply, error)
	// CallFinishingModel is like CallModel, for messages of your own. It may also spend the budget's
	// finishing reserve, so it works when the rest of the budget is used up.
	CallFinishingModel func(ctx context.Context, role, instructions string, messages []model.Message) (model.Reply, error)
	// CallTool runs a granted tool on behalf of the program, not the model. The call
	// is recorded in the effect journal, needs no approval and uses no tool budget,
	// but an approval policy can still deny it. If the outcome of the call cannot be
	// determined, its failure has the kind "unknown".
	CallTool func(ctx context.Context, name string, args json.RawMessage) (Output, error)
}

// VerdictAction is what a [CompletionPolicy] wants done.
type VerdictAction string

// The actions of a verdict.
const (
	Accept     VerdictAction = "accept"
	Revise     VerdictAction = "revise"      // Send Instruction to the model. This uses one revision of the budget.
	Stop       VerdictAction = "stop"        // End the run as stopped.
	AwaitInput VerdictAction = "await_input" // Ask the user Instruction as a question.
)

// These constants limit the size of a [Verdict].
const (
	MaxVerdictBytes = 8192
	MaxEvidence     = 32
)

// Verdict is a [CompletionPolicy]'s answer.
type Verdict struct {
	Action      VerdictAction `json:"action"`
	Reason      string        `json:"reason,omitempty"`
	Instruction string        `json:"instruction,omitempty"`
	// Evidence names what the verdict is based on, such as commands or files.
	Evidence []string `json:"evidence,omitempty"`
	// Output becomes the run's structured output if the action is Accept. It does not
	// count towards [MaxVerdictBytes].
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
