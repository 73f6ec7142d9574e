package budgets_test

import (
	"testing"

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
