package ledger_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/store/ledger"
)

func TestACallGetsWhatItsQuotasHaveLeftOrWaitsForThem(t *testing.T) {
	now := time.Date(2030, 12, 30, 23, 0, 0, 0, time.FixedZone("west", -3*60*60)) // It is the 31st in UTC.
	fit := func(s ledger.Standing, least int) (ledger.Grant, error) {
		return ledger.FitQuotas([]ledger.Standing{s}, ledger.Reservation{InputTokens: 100, OutputTokens: 50}, least, now)
	}
	until := func(s ledger.Standing, least int) string {
		_, err := fit(s, least)
		refusal, ok := errors.AsType[*ledger.QuotaError](err)
		require.True(t, ok, "%v", err)
		return refusal.Until.Format(time.DateOnly)
	}
	daily := func(limit, used, reserved int) ledger.Standing {
		return ledger.Standing{Quota: budgets.Quota{TokensPerDay: &limit}, Today: ledger.Amount{Tokens: used}, Reserved: ledger.Amount{Tokens: reserved}}
	}
	for standing, want := range map[*ledger.Standing]ledger.Grant{
		new(daily(1000, 0, 850)): {OutputTokens: 50},
		new(daily(1000, 880, 0)): {OutputTokens: 20, MoreLater: true},
		new(daily(120, 0, 0)):    {OutputTokens: 20},
	} {
		grant, err := fit(*standing, 0)
		require.NoError(t, err)
		require.Equal(t, want, grant)
	}
	_, err := fit(daily(1000, 0, 851), 0)
	require.ErrorIs(t, err, ledger.ErrBusy)

	require.Equal(t, "2031-01-01", until(daily(1000, 900, 0), 0))
	require.Equal(t, "2031-01-01", until(daily(1000, 880, 0), 21), "a reply was cut off at 20 tokens")
	require.Equal(t, "2031-01-01", until(daily(0, 0, 0), 0), "a limit of zero suspends its owner")
	require.Equal(t, "0001-01-01", until(daily(100, 0, 0), 0), "no day would be enough")

	now = now.AddDate(0, 0, -10)
	both := daily(1000, 1000, 0)
	both.Quota.TokensPerMonth, both.ThisMonth.Tokens = new(5000), 5000
	require.Equal(t, "2031-01-01", until(both, 0))
}
