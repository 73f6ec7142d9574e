// Package review shows how to check an agent's answer before the run completes. The
// answer must pass a Go function first, and then a critic, which is another model call.
package review

import (
	"context"
	"strings"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
)

// Harness returns an agent that announces a release.
func Harness(version string) harness.Definition {
	namesVersion := func(_ context.Context, c harness.Candidate) (harness.Verdict, error) {
		if !strings.Contains(c.Answer, version) {
			return harness.Verdict{Action: harness.Revise, Instruction: "Name the version, " + version + "."}, nil
		}
		return harness.Verdict{Action: harness.Accept}, nil
	}
	return harness.Definition{
		ID:           "announcer",
		Instructions: "Announce the release in one paragraph.",
		// The function comes first because it is free, while the critic costs a model
		// call.
		Completion: []harness.CompletionPolicy{
			harness.CompletionFunc(namesVersion),
			harness.Critic{Criteria: "It says what changes for users."},
		},
		Budgets: budgets.Limits{ModelCalls: new(10), Revisions: new(2)},
	}
}
