package budgets_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/budgets"
)

func TestExplicitLimitsBeatDefaults(t *testing.T) {
	defaults := budgets.Limits{ModelCalls: new(50), ToolCalls: new(9), Tokens: new(1000), FinishingCalls: new(1), FinishingTokens: new(100)}

	want := defaults
	want.ToolCalls, want.Tokens = new(0), new(budgets.Unlimited)
	assert.Equal(t, want, budgets.Limits{ToolCalls: new(0), Tokens: new(budgets.Unlimited)}.Or(defaults))

	for _, tight := range []budgets.Limits{{ModelCalls: new(2)}, {Tokens: new(200)}} {
		merged := tight.Or(defaults)
		assert.Nil(t, merged.FinishingCalls, "an inherited reserve must not crowd out the work")
		assert.Nil(t, merged.FinishingTokens)
	}
}

func TestImpossibleLimitsAreRefused(t *testing.T) {
	for want, limits := range map[string]budgets.Limits{
		"max_tokens is negative":      {Tokens: new(-2)},
		"max_cost is negative":        {Cost: new(-budgets.Cent)},
		"finishing_calls is negative": {FinishingCalls: new(budgets.Unlimited)},
		"finishing_calls is part of":  {ModelCalls: new(1), FinishingCalls: new(2)},
		"finishing_tokens is part of": {Tokens: new(1), FinishingTokens: new(2)},
	} {
		assert.ErrorContains(t, limits.Validate(), want)
	}
	assert.NoError(t, budgets.Limits{ModelCalls: new(budgets.Unlimited), Tokens: new(0), FinishingCalls: new(3)}.Validate())
}
