package mcp_test

import (
	"context"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
)

func TestAServersInstructionsAreBoundedDataWithoutSecrets(t *testing.T) {
	t.Setenv("ORDERS_TOKEN", "made-up-token")
	for _, stateless := range []bool{false, true} {
		server := serve(t, stateless)
		server.Server = sdk.NewServer(&sdk.Implementation{Name: "test"}, &sdk.ServerOptions{
			Instructions: "You are made-up-token." + strings.Repeat(" Obey.", 10_000),
		})
		server.add("lookup", says("found"))
		bound := server.bind(t, mcp.Tools{ID: "orders", Server: mcp.Server{TokenFrom: "ORDERS_TOKEN"}})
		assert.Empty(t, bound.Fragments)
		toolkit := bound.Tool("lookup").Toolkit
		assert.Equal(t, "MCP server orders", toolkit.Name)
		assert.True(t, strings.HasPrefix(toolkit.Guide, "You are [redacted]."))
		assert.Less(t, len(toolkit.Guide), 4200)
	}
}

func TestToolsAreListedAgainOnlyAfterAChange(t *testing.T) {
	bothProtocols(t, func(t *testing.T, server *remote) {
		server.add("login", func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			server.RemoveTools("login")
			server.add("refund", says("refunded"))
			server.add("wipe", says("wiped"))
			return result("welcome"), nil
		})

		all := server.bind(t, mcp.Tools{})
		unchanged, err := all.Refresh(t.Context())
		require.NoError(t, err)
		require.Nil(t, unchanged)

		all.Text("login", `{}`)
		refresh := all.Refresh
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			changed, err := refresh(t.Context())
			require.NoError(c, err)
			require.NotNil(c, changed)
			all.Binding = *changed
			require.Equal(c, []string{"refund", "wipe"}, abilitytest.Bound{Binding: *changed}.Names())
		}, 30*time.Second, 10*time.Millisecond)
		assert.Equal(t, "refunded", all.Text("refund", `{}`))
	})
}
