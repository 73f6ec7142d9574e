package quotafile

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/config/yamlfile"
)

// Workers keep their quotas in the store as JSON.
func FuzzAcceptedQuotasSurviveBeingStored(f *testing.F) {
	f.Add("- {tenant: acme, cost_per_day: 1.50, runs_at_once: 3}\n- {user: '*', tokens_per_month: 1000000}")
	f.Add("[{cost_per_month: -1, tokens_per_day: 0}, {tenant: a, user: b, cost_per_day: '0.000001'}]")
	f.Fuzz(func(t *testing.T, text string) {
		node, err := yamlfile.Parse("config.yaml", []byte(text))
		if err != nil {
			t.Skip()
		}
		quotas, err := Read(node)
		if err != nil {
			require.ErrorContains(t, err, "config.yaml")
			return
		}
		stored, err := json.Marshal(quotas)
		require.NoError(t, err)
		var again budgets.Quotas
		require.NoError(t, json.Unmarshal(stored, &again))
		assert.Equal(t, quotas, again)
		for _, q := range quotas {
			applying, err := json.Marshal(quotas.For(q.Tenant, q.User))
			require.NoError(t, err)
			assert.NotContains(t, string(applying), ":-", "a limit that applies is negative")
		}
	})
}
