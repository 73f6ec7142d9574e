package offer

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/httpserver"
)

func FuzzAStartBodyGetsNoMoreThanTheOperatorOffers(f *testing.F) {
	for _, seed := range []string{
		`{"input": "x", "harness": "base", "model": "a/other", "workspace": "own", "approve": "plan", "timeout_seconds": 2147483647}`,
		`{"input": {"a": 1}, "budgets": {"max_model_calls": 0, "max_cost": "99.5"}, "max_output_tokens": 9999, "grants": {"tools": ["*"]}}`,
		`{"repository": "r", "ref": "main", "output_schema": {"type": "object"}, "budgets": {"max_cost": -1}, "graph": null}`,
		`{"approve": "all", "graph": {"nodes": []}, "attachments": [{"type": "image"}], "reviewers": ["a"]}`,
	} {
		f.Add(seed)
	}
	offered := Offer{
		Harnesses: []string{"coder", "base"}, Models: []string{"a/other"}, Workspaces: map[string]string{"own": "/work/{tenant}"},
		Template: belay.Request{
			Model: "a/usual", Approve: approvals.AskAlways, Timeout: time.Hour, MaxOutputTokens: 100, Grants: harness.Grants{Tools: []string{"read_file"}},
			Ceiling: budgets.Limits{ModelCalls: new(10), Cost: new(budgets.Money(10))},
		},
	}
	f.Fuzz(func(t *testing.T, text string) {
		var body Start
		if json.Unmarshal([]byte(text), &body) != nil {
			t.Skip()
		}
		req, err := offered.Request(httpserver.Caller{Tenant: "acme", User: "ada"}, body)
		if err != nil {
			require.ErrorAs(t, err, new(*Refusal))
			return
		}
		assert.Contains(t, offered.Harnesses, req.Harness)
		assert.Contains(t, []string{"a/usual", "a/other"}, req.Model)
		assert.Contains(t, []string{"", "/work/acme"}, req.Workspace)
		assert.Contains(t, []approvals.Mode{approvals.AskAlways, approvals.AllowNone, approvals.PlanOnly}, req.Approve)
		assert.Nil(t, req.Graph)
		assert.NotNil(t, req.Grants.Tools)
		assert.Subset(t, []string{"read_file"}, req.Grants.Tools)
		assert.True(t, 0 < req.Timeout && req.Timeout <= time.Hour, req.Timeout)
		assert.True(t, 0 < req.MaxOutputTokens && req.MaxOutputTokens <= 100, req.MaxOutputTokens)
		assert.True(t, 0 <= *req.Ceiling.ModelCalls && *req.Ceiling.ModelCalls <= 10, *req.Ceiling.ModelCalls)
		assert.True(t, 0 <= *req.Ceiling.Cost && *req.Ceiling.Cost <= 10, *req.Ceiling.Cost)
	})
}
