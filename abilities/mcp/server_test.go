package mcp_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
)

// remote is a server of the official SDK, on HTTP.
type remote struct {
	*sdk.Server
	http      *httptest.Server
	stateless bool
	// runs counts the calls that reached a tool.
	runs    atomic.Int32
	handler atomic.Pointer[http.HandlerFunc]
}

// bothProtocols runs a test against a server with sessions, and one of the
// revision that has none.
func bothProtocols(t *testing.T, test func(*testing.T, *remote)) {
	for name, stateless := range map[string]bool{"sessions": false, "stateless": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, serve(t, stateless))
		})
	}
}

func serve(t *testing.T, stateless bool) *remote {
	r := &remote{Server: sdk.NewServer(&sdk.Implementation{Name: "test"}, &sdk.ServerOptions{PageSize: 2}), stateless: stateless}
	r.restart()
	r.http = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { (*r.handler.Load())(w, req) }))
	t.Cleanup(r.close)
	return r
}

// close also ends the sessions that no client could end, such as those from before a restart.
func (r *remote) close() {
	for session := range r.Sessions() {
		_ = session.Close()
	}
	r.http.Close()
}

// restart forgets every session.
func (r *remote) restart() {
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return r.Server },
		&sdk.StreamableHTTPOptions{Stateless: r.stateless})
	r.handler.Store(new(http.HandlerFunc(handler.ServeHTTP)))
}

func (r *remote) intercept(wrap func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc)) {
	next := *r.handler.Load()
	r.handler.Store(new(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { wrap(w, req, next) })))
}

func (r *remote) add(name string, run sdk.ToolHandler) {
	tool := &sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true}}
	r.AddTool(tool, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		r.runs.Add(1)
		return run(ctx, req)
	})
}

func (r *remote) bind(t *testing.T, tools mcp.Tools) abilitytest.Bound {
	tools.URL = r.http.URL
	return abilitytest.Bind(t, tools, abilitytest.Env())
}

func says(text string) sdk.ToolHandler {
	return func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) { return result(text), nil }
}

func result(text string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
}
