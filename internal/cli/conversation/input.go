package conversation

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/report"
)

// Input is something that the user has typed for a run that is going.
type Input struct {
	Text string
	// RequestID is the request that the input answers. It is empty if the input steers the run.
	RequestID string
	// Send returns once the run has accepted or refused the input.
	Send func(context.Context, *belay.Run) error
}

// Steering returns the input that steers a run.
func Steering(text string, options ...belay.MessageOption) Input {
	return Input{Text: text, Send: func(ctx context.Context, run *belay.Run) error { return run.Steer(ctx, text, options...) }}
}

var denial = regexp.MustCompile(`(?is)^(?:n|no)(?:$|[\s,:.!]+(.*))`)

// Answer returns the answer that a typed line gives to a request. ok is false if it gives none.
// Only a whole word approves, so that a sentence cannot approve by accident.
func Answer(request harness.Request, line string) (in Input, ok bool) {
	line = strings.TrimSpace(line)
	word := strings.ToLower(line)
	answer := func(send func(context.Context, *belay.Run) error) (Input, bool) {
		return Input{Text: line, RequestID: request.ID, Send: send}, true
	}
	approve := func(options ...belay.ApproveOption) (Input, bool) {
		return answer(func(ctx context.Context, run *belay.Run) error {
			return run.Approve(ctx, request.ID, append(options, belay.WithHash(request.Hash))...)
		})
	}
	switch request.Kind {
	case harness.ApprovalRequest:
		if word == "y" || word == "yes" {
			return approve()
		}
		if (word == "a" || word == "always") && request.Scope != "" {
			return approve(belay.ForSession())
		}
		if match := denial.FindStringSubmatch(line); match != nil {
			return answer(func(ctx context.Context, run *belay.Run) error { return run.Deny(ctx, request.ID, match[1]) })
		}
	case harness.EffectRequest:
		for _, as := range report.Resolutions {
			if word == string(as) || word == string(as[:1]) {
				return answer(func(ctx context.Context, run *belay.Run) error { return run.Resolve(ctx, request.ID, as) })
			}
		}
	default:
		if _, err := request.Question.Match(line); err != nil {
			if n, _ := strconv.Atoi(word); 1 <= n && n <= len(request.Question.Choices) {
				line = request.Question.Choices[n-1]
			}
		}
		return answer(func(ctx context.Context, run *belay.Run) error { return run.Reply(ctx, request.ID, line) })
	}
	return in, false
}
