package budgets_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/budgets"
)

func TestACeilingLowersLimitsAndRaisesNone(t *testing.T) {
	limits := budgets.Limits{ModelCalls: new(12), ToolCalls: new(budgets.Unlimited), Tokens: new(1000), FinishingCalls: new(1)}

	assert.Equal(t, limits, limits.Within(budgets.Limits{ModelCalls: new(13), Tokens: new(budgets.Unlimited), Revisions: new(3), FinishingCalls: new(5)}))
	assert.Equal(t,
		budgets.Limits{ModelCalls: new(1), ToolCalls: new(0), Tokens: new(1000), Cost: new(budgets.Cent)},
		limits.Within(budgets.Limits{ModelCalls: new(1), ToolCalls: new(0), Cost: new(budgets.Cent)}),
		"the reserve must not take the only call")
}
