package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/harness"
)

// call runs one of the server's tools. If the server may have received the call but
// no answer arrived, the error wraps [harness.ErrUncertain], unless the tool is
// read-only. If the server is away or needs a login, it wraps [harness.ErrUnavailable].
func (t Tools) call(ctx context.Context, lease lease, name string, args json.RawMessage) (harness.Output, error) {
	client, err := lease.client()
	if err != nil {
		return harness.Output{}, err
	}
	params := &sdk.CallToolParams{Name: name, Arguments: args}
	if key := harness.CallFrom(ctx).Key; key != "" {
		params.Meta = sdk.Meta{"belay/idempotencyKey": key}
	}
	bounded, cancel := within(ctx, t.callTimeout())
	defer cancel()
	var result *sdk.CallToolResult
	taken, err := client.do(bounded, t.connectTimeout(), func(ctx context.Context, session *sdk.ClientSession) (err error) {
		result, err = session.CallTool(ctx, params)
		if client.mayMissChanges(session) {
			client.toolChanges.Add(1)
		}
		return err
	})
	if err == nil {
		return t.output(result), nil
	}

	message := fmt.Sprintf("MCP server %q: %v", t.id(), t.redactError(err))
	switch {
	case answered(err, taken):
		return harness.Output{}, &harness.Failure{Kind: "tool_error", Message: message}
	case taken && !slices.Contains(t.ReadOnly, name):
		return harness.Output{}, errors.Join(fmt.Errorf("%s: %w", message, harness.ErrUncertain), ctx.Err())
	case ctx.Err() != nil:
		return harness.Output{}, ctx.Err()
	}
	failure := &harness.Failure{Kind: "unavailable", Message: message, Recovery: "Nothing was changed. Try once more, or go on without this tool."}
	if errors.As(err, new(awayError)) || needsLogin(err) {
		return harness.Output{}, fmt.Errorf("%w: %w", harness.ErrUnavailable, failure)
	}
	return harness.Output{}, failure
}

// lossCodes are the error codes that do not tell whether a call ran. Gateways use
// the first two when a server hangs up or takes too long. The SDK uses the others
// for failures of the transport, including an HTTP error status.
var lossCodes = []int64{-32000, -32001, -32003, -32004, -32005}

// answered reports whether an error is the server's own answer to a request, and not
// a failure on the way. taken says whether the server may have received the request.
func answered(err error, taken bool) bool {
	reply, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && !slices.ContainsFunc(lossCodes, func(code int64) bool {
		return reply.Code == code || taken && errors.Is(err, &jsonrpc.Error{Code: code})
	})
}
