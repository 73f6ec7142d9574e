//go:build unix

package mcp_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
)

// serveWithQuirk is a server on stdio that departs from the SDK's in one way.
func serveWithQuirk(quirk string) {
	if banner, ok := strings.CutPrefix(quirk, "banner:"); ok {
		fmt.Print(banner)
	}
	ready := false
	for input := json.NewDecoder(os.Stdin); ; {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Cursor string }
		}
		if input.Decode(&request) != nil {
			return
		}
		answer := `"error":{"code":-32601,"message":"unknown method"}`
		switch {
		case request.ID == nil:
			continue
		case request.Method == "initialize" && quirk != "modern only":
			ready = true
			answer = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`
		case request.Method == "server/discover" && quirk == "modern only":
			ready = true
			answer = `"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`
		case !ready && quirk == "exits":
			os.Exit(1)
		case !ready && quirk == "silent":
			continue
		case !ready:
		case request.Method == "tools/list":
			answer = `"result":` + pageWithQuirk(quirk, request.Params.Cursor)
		case request.Method == "tools/call":
			answer = `"result":{"content":[{"type":"text","text":"shipped"}]}`
		}

		message := bytes.NewBufferString(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, request.ID, answer))
		if quirk == "indents" {
			compact := message.Bytes()
			message = new(bytes.Buffer)
			_ = json.Indent(message, compact, "", "  ")
		}
		if quirk == "logs" && request.Method == "tools/call" {
			fmt.Printf("{\n\n42\n[]\n{\"level\":\"info\"}\nupstream said %s\n", strings.ReplaceAll(message.String(), "shipped", "lost"))
		}
		fmt.Print(message, "\r\n")
	}
}

func pageWithQuirk(quirk, cursor string) string {
	name, next := "lookup", ""
	switch quirk {
	case "same cursor":
		next = "a"
	case "cursor cycle":
		name, next = name+cursor, map[string]string{"": "a", "a": "b", "b": "a"}[cursor]
	case "new cursors":
		next = cursor + "a"
	}
	return fmt.Sprintf(`{"tools":[{"name":%q,"inputSchema":{"type":"object"}}],"nextCursor":%q}`, name, next)
}

func bindQuirk(t *testing.T, quirk string) abilitytest.Bound {
	self, err := os.Executable()
	require.NoError(t, err)
	return abilitytest.Bind(t, mcp.Tools{Server: mcp.Server{Command: []string{self, "quirk", quirk}}}, abilitytest.Env())
}

func TestServersOfEveryAgeAndWithStrayOutputWork(t *testing.T) {
	for _, quirk := range []string{
		"exits", "silent", "modern only", "logs", "indents",
		"banner:Orders 1.2 is ready\n", "banner:\ufeff", "banner:Loading...", "banner:{ port: 80 }\r\n\x1b[32mready\x1b[0m\n",
	} {
		t.Run(quirk, func(t *testing.T) {
			t.Parallel()
			bound := bindQuirk(t, quirk)
			assert.Equal(t, "shipped", bound.Text("lookup", `{}`))
			assert.Empty(t, bound.Warnings)
		})
	}
}

func TestAListWithNoLastPageGivesItsToolsAndOneWarning(t *testing.T) {
	for quirk, want := range map[string][]string{
		"same cursor": {"lookup"}, "new cursors": {"lookup"}, "cursor cycle": {"lookup", "lookupa", "lookupb"},
	} {
		bound := bindQuirk(t, quirk)
		assert.Equal(t, want, bound.Names(), quirk)
		require.Len(t, bound.Warnings, 1, quirk)
		assert.Contains(t, bound.Warnings[0], "cursor")
	}
}

func TestAProgramThatIsNoServerIsQuoted(t *testing.T) {
	_, err := mcp.Tools{Server: mcp.Server{Command: []string{"sh", "-c", "read request; echo usage: orders --stdio"}}}.Bind(t.Context(), abilitytest.Env())
	assert.ErrorContains(t, err, "the server printed: usage: orders --stdio")
}
