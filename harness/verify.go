package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/toolname"
)

// Verify is a [CompletionPolicy] that accepts an answer only if a command exits with
// status 0. If the command fails, times out or has an unknown outcome, its output
// goes back to the agent. If the command cannot be run at all, the run stops.
//
// Verify uses the harness's shell tool. The agent can fix a failure only if the
// harness has a budget of revisions and sets [Definition.RevisionEffects].
type Verify struct {
	Command string `json:"command"`
	// TimeoutSeconds defaults to that of the shell tool.
	TimeoutSeconds int `json:"timeout_seconds,omitempty"`
}

// Validate reports a missing command or a negative timeout.
func (v Verify) Validate() error {
	if strings.TrimSpace(v.Command) == "" {
		return fielderr.At(errors.New("there is no command to verify with"), "command")
	}
	return notNegative(v.TimeoutSeconds, "timeout_seconds")
}

func (Verify) checkGrants(grants Grants) error {
	if !grants.AllowsTool(toolname.Shell) {
		return fmt.Errorf("verifying needs the tool %q: add it to grants.tools", toolname.Shell)
	}
	return nil
}

// Judge implements [CompletionPolicy].
func (v Verify) Judge(ctx context.Context, candidate Candidate) (Verdict, error) {
	args, err := json.Marshal(v) // The fields of Verify are also the arguments of the shell tool.
	if err != nil {
		return Verdict{}, err
	}
	out, err := candidate.CallTool(ctx, toolname.Shell, args)
	if err != nil {
		return Verdict{}, fmt.Errorf("verifying with %.200q: %w", v.Command, err)
	}

	command := fmt.Sprintf("%.120q", v.Command)
	verdict := Verdict{Action: Revise, Evidence: []string{command}}
	switch failure := out.Failure; {
	case out.ExitCode != nil && *out.ExitCode == 0 && failure == nil:
		verdict.Action, verdict.Reason = Accept, command+" passed"
		return verdict, nil
	case failure != nil && failure.Kind == FailTimeout:
		verdict.Reason = command + " timed out"
	case failure != nil && failure.Kind == FailCommandLimit:
		verdict.Reason = fmt.Sprintf("%s did not finish: %.300s", command, failure.Message)
	case out.ExitCode != nil && *out.ExitCode != 0:
		verdict.Reason = fmt.Sprintf("%s failed with exit status %d", command, *out.ExitCode)
	case failure == nil || failure.Kind == FailUnknown:
		verdict.Reason = "the outcome of " + command + " is unknown"
	default:
		verdict.Action, verdict.Reason = Stop, fmt.Sprintf("%s could not be run: %.300s", command, failure.Message)
		return verdict, nil
	}
	return verdict.instruct("The work is not done: "+verdict.Reason+". Fix the cause, then answer again. Its output:\n\n", out.Text), nil
}

// instruct sets the instruction to lead and as much of detail as fits.
func (v Verdict) instruct(lead, detail string) Verdict {
	for room := MaxVerdictBytes; room > 0; room -= max(room/8, 64) {
		v.Instruction = lead + clip.Middle(detail, room)
		if v.Validate() == nil {
			return v
		}
	}
	v.Instruction = lead
	return v
}
