// Package presets holds the harnesses that come with Belay, and the catalog of
// everything that a harness file can name.
//
// Every preset has finite budgets. It reserves one model call from them, so that
// a run that is out of budget can still report its progress. No preset names a model.
package presets

import (
	_ "embed"
	"slices"

	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/abilities/skills"
	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
)

var (
	//go:embed coder.md
	coderInstructions string
	//go:embed research.md
	researchInstructions string
)

// Base returns the harness "base", which has budgets but no instructions or abilities.
func Base() harness.Definition {
	return harness.Definition{
		ID:          "base",
		Description: "A model with budgets and nothing else.",
		Budgets:     limits(50, 200, 5_000_000),
	}
}

// Research returns the harness "research", which answers from the given sources.
// It has no workspace, memory or subagents.
func Research(sources ...harness.Ability) harness.Definition {
	return harness.Definition{
		ID:           "research",
		Description:  "Answers from the sources that it is given, and cites them.",
		Instructions: researchInstructions,
		Abilities:    slices.Clone(sources),
		Budgets:      limits(50, 200, 5_000_000),
	}
}

// Coder returns the harness "coder", which reads, edits and runs commands in a
// workspace. It has no limit on rounds other than its budgets. When a completion
// check fails, it may call tools again, because the fix is usually a change to the code.
func Coder() harness.Definition {
	return harness.Definition{
		ID:           "coder",
		Description:  "Reads, edits and runs code in a workspace.",
		Instructions: coderInstructions,
		Abilities: []harness.Ability{
			workspace.Workspace{Access: workspace.Write, Shell: true, Web: true},
			agent.ReadOutput{},
			agent.Plan{},
			agent.RequestInput{},
			agent.Subagents{},
			agent.Wait{},
			sources.ContextFiles{},
			skills.Skills{},
		},
		Budgets:         limits(500, 5_000, 100_000_000),
		RevisionEffects: true,
	}
}

// finishingTokens is the reserve for the last model call. It is enough to send a
// full context window of 200,000 tokens.
const finishingTokens = 200_000

func limits(modelCalls, toolCalls, tokens int) budgets.Limits {
	return budgets.Limits{
		ModelCalls: &modelCalls, ToolCalls: &toolCalls, Tokens: &tokens,
		FinishingCalls: new(1), FinishingTokens: new(finishingTokens),
	}
}
