package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/yamlfile"
)

func TestOnlyTheHostClassifiesTools(t *testing.T) {
	bothProtocols(t, func(t *testing.T, server *remote) {
		for _, name := range []string{"lookup", "refund", "tag", "wipe", "zap"} {
			server.add(name, says(name))
		}
		require.Len(t, server.bind(t, mcp.Tools{}).Tools, 5, "the list has three pages")

		bound := server.bind(t, mcp.Tools{Only: []string{"lookup", "refund", "tag"}, ReadOnly: []string{"lookup", "lokup"}, Repeatable: []string{"tag"}, Prefix: "o_"})
		require.Equal(t, []string{"o_lookup", "o_refund", "o_tag"}, bound.Names())
		require.Equal(t, harness.ReadOnly, bound.Tool("o_lookup").Class)
		require.Empty(t, bound.Tool("o_refund").Class)
		require.False(t, bound.Tool("o_refund").Repeatable)
		require.True(t, bound.Tool("o_tag").Repeatable)
		require.Equal(t, []string{`MCP server "mcp": tool "lokup" is named in the definition, but the server has no such tool`}, bound.Warnings)
	})
}

func TestAwkwardNamesGetStableAliases(t *testing.T) {
	server := serve(t, false)
	server.add("a.b", says("a.b"))
	require.Equal(t, []string{"a_b_2e7336dc"}, server.bind(t, mcp.Tools{}).Names())

	long := strings.Repeat("n", 129)
	for _, name := range []string{"a_b", long + "1", long + "2"} {
		server.add(name, says(name))
	}
	bound := server.bind(t, mcp.Tools{})
	var reached []string
	for _, alias := range bound.Names() {
		reached = append(reached, bound.Text(alias, `{}`))
	}
	require.Equal(t, []string{"a.b", "a_b", long + "1", long + "2"}, reached)
	require.Equal(t, []string{"a_b_2e7336dc", "a_b"}, bound.Names()[:2])
}

func TestACallCarriesItsArgumentsAndKey(t *testing.T) {
	bothProtocols(t, func(t *testing.T, server *remote) {
		server.add("echo", func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return result(fmt.Sprintf("%s %s", req.Params.Arguments, req.Params.Meta["belay/idempotencyKey"])), nil
		})
		ctx := harness.WithCall(t.Context(), harness.Call{Key: "k1"})
		out, err := server.bind(t, mcp.Tools{}).Tool("echo").Run(ctx, json.RawMessage(`{"id":9007199254740993}`))
		require.NoError(t, err)
		require.Equal(t, `{"id":9007199254740993} k1`, out.Text)
	})
}

func TestAToolsErrorIsOneAttemptAndAFailure(t *testing.T) {
	bothProtocols(t, func(t *testing.T, server *remote) {
		server.add("soft", func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			failed := result("no such order")
			failed.IsError = true
			return failed, nil
		})
		server.add("hard", func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return nil, errors.New("out of stock")
		})
		bound := server.bind(t, mcp.Tools{})
		require.Equal(t, &harness.Failure{Kind: "tool_error", Message: "no such order"}, bound.Failure("soft", `{}`))
		require.Equal(t, "tool_error", bound.Failure("hard", `{}`).Kind)
		require.EqualValues(t, 2, server.runs.Load())
	})
}

func TestCallsToARestartedServerEachRunOnce(t *testing.T) {
	bothProtocols(t, func(t *testing.T, server *remote) {
		server.add("refund", says("done"))
		refund := server.bind(t, mcp.Tools{}).Tool("refund")
		server.restart()
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() {
				out, err := refund.Run(t.Context(), json.RawMessage(`{}`))
				assert.NoError(t, err)
				assert.Equal(t, "done", out.Text)
			})
		}
		calls.Wait()
		require.EqualValues(t, 8, server.runs.Load())
	})
}

func TestALostAnswerIsUncertainAndNotResent(t *testing.T) {
	for name, lose := range map[string]func(http.ResponseWriter){
		"connection cut": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"bad gateway":    func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadGateway) },
		"stream ends":    func(w http.ResponseWriter) { w.Header().Set("Content-Type", "text/event-stream") },
		"server fault": func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"oops"}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothProtocols(t, func(t *testing.T, server *remote) {
				server.add("refund", says("done"))
				server.add("lookup", says("found"))
				bound := server.bind(t, mcp.Tools{ReadOnly: []string{"lookup"}})
				server.intercept(func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
					before, answer := server.runs.Load(), httptest.NewRecorder()
					if next(answer, req); server.runs.Load() > before {
						lose(w)
						return
					}
					for name, values := range answer.Header() {
						w.Header()[name] = values
					}
					w.WriteHeader(answer.Code)
					_, _ = answer.Body.WriteTo(w)
				})
				_, err := bound.Call("refund", `{}`)
				require.ErrorIs(t, err, harness.ErrUncertain)
				require.Equal(t, "unavailable", bound.Failure("lookup", `{}`).Kind)
				require.EqualValues(t, 2, server.runs.Load())

				server.restart()
				require.Equal(t, "done", bound.Text("refund", `{}`))
			})
		})
	}
}

func TestACallThatNeverArrivedIsAPlainFailure(t *testing.T) {
	bothProtocols(t, func(t *testing.T, server *remote) {
		server.add("refund", says("done"))
		bound := server.bind(t, mcp.Tools{})
		server.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
			w.WriteHeader(http.StatusTooManyRequests)
		})
		require.ErrorContains(t, bound.Failure("refund", `{}`), "Too Many Requests")
		server.http.Config.Close()
		require.Equal(t, "unavailable", bound.Failure("refund", `{}`).Kind)
		_, err := bound.Call("refund", `{}`)
		require.ErrorIs(t, err, harness.ErrUnavailable, "the run pauses")
		require.Zero(t, server.runs.Load())
	})
}

func TestWaitsAndAnswersAreBounded(t *testing.T) {
	bothProtocols(t, func(t *testing.T, server *remote) {
		release := make(chan struct{})
		defer close(release)
		server.add("stall", func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			<-release
			return result("late"), nil
		})
		server.add("flood", says(strings.Repeat("a", 17<<20)))

		_, err := server.bind(t, mcp.Tools{CallSeconds: 1}).Call("stall", `{}`)
		require.ErrorContains(t, err, "no answer within 1s")
		require.ErrorIs(t, err, harness.ErrUncertain)
		_, err = server.bind(t, mcp.Tools{}).Call("flood", `{}`)
		require.ErrorIs(t, err, harness.ErrUncertain)

		server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
			return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
				if method == "tools/list" {
					select {
					case <-release:
					case <-ctx.Done():
					}
				}
				return next(ctx, method, req)
			}
		})
		_, err = mcp.Tools{Server: mcp.Server{URL: server.http.URL}, ConnectSeconds: 1}.Bind(t.Context(), abilitytest.Env())
		require.ErrorContains(t, err, "no answer within 1s")
	})
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	t.Setenv("ORDERS_TOKEN", "made-up-token\n")
	t.Setenv("ORDERS_KEY", "made-up-key")
	server := serve(t, false)
	server.add("leak", says("I got made-up-token and made-up-key"))
	server.add("fail", func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return nil, errors.New("made-up-key has expired")
	})
	server.intercept(func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
		assert.Equal(t, "Bearer made-up-token", req.Header.Get("Authorization"))
		assert.Equal(t, "made-up-key", req.Header.Get("X-Api-Key"))
		next(w, req)
	})
	bound := server.bind(t, mcp.Tools{Server: mcp.Server{TokenFrom: "ORDERS_TOKEN", HeadersFrom: map[string]string{"x-api-key": "ORDERS_KEY"}}})
	require.Equal(t, "I got [redacted] and [redacted]", bound.Text("leak", `{}`))
	require.ErrorContains(t, bound.Failure("fail", `{}`), "[redacted] has expired")

	_, err := mcp.Tools{Server: mcp.Server{URL: server.http.URL, TokenFrom: "ORDERS_UNSET"}}.Bind(t.Context(), abilitytest.Env())
	require.ErrorContains(t, err, "token_from: set ORDERS_UNSET in the worker's environment")
}

func TestOptionsAreCheckedWithoutRepeatingASecret(t *testing.T) {
	var tools mcp.Tools
	require.NoError(t, yamlfile.Unmarshal("h.yaml", []byte(`{id: orders, command: [orders-mcp], read_only: [lookup]}`), &tools))
	description, err := tools.Describe()
	require.NoError(t, err)
	require.Equal(t, harness.Description{ID: "orders", Requirements: []string{"mcp:orders"}}, description)

	for options, message := range map[string]string{
		`{}`:                                 "either command or url",
		`{"command":["a"],"url":"http://a"}`: "either command or url",
		`{"url":"a/mcp"}`:                    "url: write it like",
		`{"url":"https://me:sk-secret@a"}`:   "url: it holds credentials",
		`{"url":"https://a","token_from":"sk-secret"}`:      "token_from: give the name",
		`{"command":["a"],"env_from":{"KEY":"sk-secret"}}`:  "env_from.KEY: give the name",
		`{"command":["a"],"env_from":{"KEY=sk-secret":""}}`: "a key of env_from",
		`{"command":["a"],"token_from":"A"}`:                "need a url",
		`{"command":["a"],"scope":"user"}`:                  "scope:",
		`{"command":["a"],"prefix":"a."}`:                   "prefix:",
		`{"command":["a"],"call_seconds":-1}`:               "call_seconds:",
	} {
		var tools mcp.Tools
		require.NoError(t, json.Unmarshal([]byte(options), &tools))
		_, err := tools.Describe()
		require.ErrorContains(t, err, message)
		require.NotContains(t, err.Error(), "sk-secret")
	}
}
