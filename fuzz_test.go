package belay

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A retried workflow finds its run by the encoding of its request.
func FuzzAWorkflowsRequestMeansTheSameOnceEncoded(f *testing.F) {
	for _, seed := range []string{
		`{"input": "x", "workspace": "/w", "budgets": {"max_cost": 1.5, "max_tokens": -1}, "timeout_seconds": 2147483647, "temperature": 0}`,
		`{"input": "x", "grants": {"tools": []}, "output_schema": {"type": "object"}, "graph": null, "reviewers": ["a"]}`,
		`{"graph": {"name": "g", "nodes": [{"id": "a", "set": {"b": "1"}}]}, "tenant": "t", "approve": "all"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		asked, req, err := parseExecuteRequest(json.RawMessage(text))
		if err != nil {
			t.Skip()
		}
		assert.True(t, req.Workspace == "" || filepath.IsAbs(req.Workspace))
		encoded, err := json.Marshal(asked)
		require.NoError(t, err)
		askedAgain, again, err := parseExecuteRequest(encoded)
		require.NoError(t, err, "%s", encoded)
		encodedAgain, err := json.Marshal(askedAgain)
		require.NoError(t, err)
		assert.JSONEq(t, string(encoded), string(encodedAgain))
		assert.Equal(t, []any{req.Input, req.Grants, req.Budgets, req.Timeout}, []any{again.Input, again.Grants, again.Budgets, again.Timeout})
	})
}

func FuzzAScheduleThatLoadsNeedsNoMoreChecks(f *testing.F) {
	f.Add("id: nightly\ncron: ' 0  3 * * MON'\ntime_zone: Europe/Berlin\noverlap: Queue\nrun: {input: x, workspace: ., timeout: 2d, approve: Edits}")
	f.Add("{id: a, cron: '@every 90m', missed: skip, run: {input: x, harness: base, budgets: {max_cost: 1}, grants: {tools: []}}}")
	path := filepath.Join(f.TempDir(), "schedule.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "graph") || strings.Contains(text, "harness") && strings.ContainsAny(text, `/\`) {
			t.Skip() // It could name a file outside the test's folder.
		}
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		d, err := LoadSchedule(path)
		if err != nil {
			require.ErrorContains(t, err, "schedule.yaml")
			return
		}
		assert.Equal(t, d, d.withDefaults())
		require.NoError(t, d.validate())
		require.NoError(t, d.Run.checkSettings())
		assert.NotEmpty(t, strings.TrimSpace(d.Run.Input))
		assert.True(t, d.Run.Workspace == "" || filepath.IsAbs(d.Run.Workspace))
	})
}
