package workflows_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
)

func TestAnMCPToolPassesEveryCheckAndTheModelHearsItsError(t *testing.T) {
	t.Parallel()
	var reached callLog
	server := sdk.NewServer(&sdk.Implementation{Name: "shop"}, nil)
	for _, name := range []string{"refund", "wipe"} {
		sdk.AddTool(server, &sdk.Tool{Name: name}, func(_ context.Context, _ *sdk.CallToolRequest, in numbered) (*sdk.CallToolResult, any, error) {
			reached.note(fmt.Sprint(name, " ", in.N))
			return nil, nil, errors.New("no such order")
		})
	}
	remote := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(remote.Close)

	s := with(mcp.Tools{Server: mcp.Server{URL: remote.URL}})
	s.Grants.Tools, s.request.Budgets.ToolCalls = []string{"refund"}, new(1)
	run := s.start(t, together(
		call("refund", `{"n": "one"}`), call("wipe", `{}`), call("refund", `{"n": 1}`), call("refund", `{"n": 2}`), call("refund", `{"n": 3}`),
	), done)
	require.NoError(t, run.Deny(t.Context(), run.request(harness.ApprovalRequested).ID, ""))
	for range 2 {
		require.NoError(t, run.Approve(t.Context(), run.request(harness.ApprovalRequested).ID))
	}

	run.completes()
	assert.Equal(t, []string{harness.FailInvalidArguments, harness.FailDenied, harness.FailDenied, harness.FailTool, harness.FailBudget}, run.outcomes())
	assert.Equal(t, []string{"refund 2"}, reached.noted())
	assert.Contains(t, run.lastConversation()[5], "no such order")
}
