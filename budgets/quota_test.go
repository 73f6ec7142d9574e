package budgets_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/budgets"
)

func TestEachLimitComesFromTheMostSpecificQuota(t *testing.T) {
	quotas := budgets.Quotas{
		{Tenant: "acme", User: "ada", TokensPerDay: new(budgets.Unlimited)},
		{TokensPerDay: new(100), RunsAtOnce: new(2)},
		{Tenant: "acme", TokensPerDay: new(900)},
		{User: budgets.Each, TokensPerDay: new(10)},
	}
	require.NoError(t, quotas.Validate())
	acme := budgets.Quota{Tenant: "acme", TokensPerDay: new(900), RunsAtOnce: new(2)}
	require.Equal(t, []budgets.Quota{acme}, quotas.For("acme", "ada"))
	require.Equal(t, []budgets.Quota{acme, {Tenant: "acme", User: "bob", TokensPerDay: new(10)}}, quotas.For("acme", "bob"))
	require.Equal(t, budgets.Quota{Tenant: "other", TokensPerDay: new(100), RunsAtOnce: new(2)}, quotas.For("other", "ada")[0])
	require.Empty(t, budgets.Quotas{{Tenant: "acme", RunsAtOnce: new(1)}}.For("other", "ada"))
}

func TestAQuotaThatCouldBeMisreadIsRefused(t *testing.T) {
	for want, quotas := range map[string]budgets.Quotas{
		"sets no limit":   {{Tenant: "acme"}},
		"negative":        {{RunsAtOnce: new(-2)}},
		`use "*"`:         {{Tenant: "acme-*", RunsAtOnce: new(1)}},
		"the same tenant": {{RunsAtOnce: new(1)}, {Tenant: budgets.Each, TokensPerDay: new(1)}},
	} {
		require.ErrorContains(t, quotas.Validate(), want)
	}
}

func TestMinusOneRemovesALimitOnCostAsOnTokens(t *testing.T) {
	var q budgets.Quota
	require.NoError(t, json.Unmarshal([]byte(`{"cost_per_day": -1, "tokens_per_day": -1}`), &q))
	assert.Equal(t, budgets.Quota{CostPerDay: new(budgets.Money(budgets.Unlimited)), TokensPerDay: new(budgets.Unlimited)}, q)

	for _, amount := range []budgets.Money{budgets.Unlimited, -100 * budgets.Cent} {
		encoded, err := json.Marshal(amount)
		require.NoError(t, err)
		var decoded budgets.Money
		require.NoError(t, json.Unmarshal(encoded, &decoded))
		assert.Equal(t, amount, decoded)
	}
}
