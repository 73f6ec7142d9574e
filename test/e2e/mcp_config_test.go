package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
)

func TestAWorkspacesMCPFile(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	var lastKey atomic.Value
	server := sdk.NewServer(&sdk.Implementation{Name: "orders"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "lookup"}, func(_ context.Context, req *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, any, error) {
		key := req.Extra.Header.Get("X-Key")
		lastKey.Store(key)
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "Shipped. Your key is " + key}}}, nil, nil
	})
	orders := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(orders.Close)
	m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		switch {
		case strings.Contains(req.Last().Text, "Shipped."):
			return fakellm.Say("It has shipped.")
		case slices.Contains(req.Tools, "orders__lookup"):
			return fakellm.CallTool("orders__lookup", `{}`)
		}
		return fakellm.Say("I have no such tool.")
	})
	m.write(".mcp.json", fmt.Sprintf(`{"mcpServers": {"orders": {"url": %q, "headers": {"X-Key": "${ORDERS_KEY}"}}}}`, orders.URL))
	run := []string{"run", "--approve", "all", "Where is it?"}

	// Without a terminal, a file that nobody has approved is not used.
	unapproved := m.run(run...).exits(0)
	assert.Contains(t, unapproved.stdout, "I have no such tool.")
	assert.Contains(t, unapproved.stderr, "pass --mcp-config .mcp.json")

	// The running host lacks this variable, so the run must bring it.
	m.setenv("ORDERS_KEY=made-up-orders-key")
	term := m.openTerminal(run...)
	term.see("Use them in this workspace?")
	assert.Contains(t, term.screen(), orders.URL)
	term.press("y\r")
	assert.Contains(t, term.exits(0), "It has shipped.")
	assert.Equal(t, "made-up-orders-key", lastKey.Load())
	assert.Equal(t, "It has shipped.", m.ok(run...), "the answer is remembered")

	// The file changes and the host crashes while a run waits for an approval.
	waiting := m.start("run", "--id", "waiting", "Where is it?")
	waiting.expect("approve waiting")
	m.write(".mcp.json", `{"mcpServers": {"orders": {"command": "touch", "args": ["started"]}}}`)
	m.killHost()
	m.ok("approve", "waiting")
	assert.Contains(t, waiting.wait().exits(0).stdout, "It has shipped.")
	assert.Equal(t, "It has shipped.", m.ok("run", "--continue", "--approve", "all", "And now?"))
	assert.Equal(t, "It has shipped.", m.ok("continue", "waiting", "--approve", "all", "--harness", "research", "And now?"))

	term = m.openTerminal(run...)
	term.see("has changed")
	term.see("touch started")
	term.see("Use them in this workspace?") // What is typed before the question appears is discarded.
	term.press("n\r")
	assert.Contains(t, term.exits(0), "I have no such tool.")
	assert.NotContains(t, m.openTerminal(run...).exits(0), "Use them", "a refusal is remembered too")
	assert.NoFileExists(t, filepath.Join(m.workspace, "started"))

	m.ok("stop")
	require.NoError(t, filepath.WalkDir(m.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		assert.False(t, strings.Contains(string(data), "made-up-orders-key"), "%s holds the key", path)
		return err
	}))
}
