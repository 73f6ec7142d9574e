package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model"
)

func TestTheOfficialACPClientDrivesASession(t *testing.T) {
	t.Parallel()
	node := testenv.Program(t, "node")
	m := newMachine(t)
	m.setenv("NODE_PATH=" + os.Getenv("NODE_PATH"))
	if m.command(node, "-e", `require.resolve("@agentclientprotocol/sdk")`).Run() != nil {
		testenv.Missing(t, "npm's @agentclientprotocol/sdk, in NODE_PATH")
	}

	server := sdk.NewServer(&sdk.Implementation{Name: "orders"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "lookup"}, func(_ context.Context, req *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, any, error) {
		assert.Equal(t, "made-up-editor-key", req.Extra.Header.Get("X-Key"))
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "Shipped."}}}, nil, nil
	})
	orders := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(func() {
		orders.CloseClientConnections()
		orders.Close()
	})

	replies := map[string]fakellm.Reply{
		"edit": {Thinking: "I should plan.", Calls: slices.Concat(
			fakellm.CallTool("update_plan", `{"steps":[{"step":"Edit","status":"in_progress"}]}`).Calls,
			fakellm.CallTool("edit_file", `{"path":"a.txt","old_text":"old","new_text":"new"}`).Calls)},
		"append":  callShell("echo x >> log"),
		"inquire": fakellm.CallTool("request_input", `{"question":"Which colour?","choices":["red","blue"]}`),
		"lookup":  fakellm.CallTool("Orders__lookup", `{}`),
		"linger":  callShell("echo sta''rted; sleep 600"),
		"fail":    {Status: 400, Error: "no such thing"},
	}
	m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		last := req.Last()
		if last.Role != model.User && req.Round == 1 {
			return fakellm.Say("It is ", "edited.")
		} else if last.Role != model.User {
			return fakellm.Say("The result was ", last.Text)
		}
		if last.Media == 1 && strings.Contains(last.Text, "an unsaved selection") {
			return fakellm.Say("I see an image and a selection.")
		}
		for _, word := range slices.Backward(strings.Fields(last.Text)) {
			if reply, ok := replies[word]; ok {
				return reply
			}
		}
		return fakellm.Say("I do not understand ", last.Text)
	})
	m.setenv("BELAY_MODEL=anthropic/fake")
	m.write("a.txt", "one\nold\n")

	client := m.command(node, filepath.Join(testenv.Root(), "test/e2e/testdata/acp-client.mjs"), binary, orders.URL)
	assert.NotContains(t, m.launch(client).wait().exits(0).stderr, "Error", "the client has refused a message")
}
