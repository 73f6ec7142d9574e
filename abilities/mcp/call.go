package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
)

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
	return harness.Output{}, &harness.Failure{Kind: "unavailable", Message: message, Recovery: "Nothing was changed. Try once more, or go on without this tool."}
}

// lossCodes are errors that say nothing of a call's fate. Gateways use the first
// two for a server that hung up or took too long, and the SDK gives the others
// to failures of the transport, an HTTP error status among them.
var lossCodes = []int64{-32000, -32001, -32003, -32004, -32005}

// answered reports whether an error is the server's own verdict on a call.
func answered(err error, taken bool) bool {
	reply, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && !slices.ContainsFunc(lossCodes, func(code int64) bool {
		return reply.Code == code || taken && errors.Is(err, &jsonrpc.Error{Code: code})
	})
}

func (t Tools) output(result *sdk.CallToolResult) harness.Output {
	if result.NeedsInput() {
		return harness.Output{Failure: &harness.Failure{
			Kind:     "unsupported",
			Message:  "the tool stopped to ask for input, which it cannot be given",
			Recovery: "Put what it needs in the arguments, or go on without this tool.",
		}}
	}
	text := t.redactor().Replace(render(result))
	if !result.IsError {
		return harness.Output{Text: cmp.Or(text, "The tool succeeded, with no output.")}
	}
	out := harness.Output{Failure: &harness.Failure{Kind: "tool_error", Message: cmp.Or(text, "the tool failed, and gave no reason")}}
	if len(text) > maxErrorBytes {
		out.Text, out.Failure.Message = text, clip.Line(text, 200)
	}
	return out
}

// render returns a result as text, naming whatever is not text.
func render(result *sdk.CallToolResult) string {
	var parts []string
	hasText := false
	binary := func(kind, mediaType string, data []byte) {
		parts = append(parts, fmt.Sprintf("[%s left out: %s, %d bytes]", kind, mediaType, len(data)))
	}
	for _, content := range result.Content {
		switch content := content.(type) {
		case *sdk.TextContent:
			parts, hasText = append(parts, content.Text), true
		case *sdk.ImageContent:
			binary("image", content.MIMEType, content.Data)
		case *sdk.AudioContent:
			binary("audio", content.MIMEType, content.Data)
		case *sdk.ResourceLink:
			parts = append(parts, fmt.Sprintf("[link to resource %s: %s]", content.URI, content.Name))
		case *sdk.EmbeddedResource:
			if resource := content.Resource; resource != nil && resource.Blob != nil {
				binary("resource "+resource.URI, resource.MIMEType, resource.Blob)
			} else if resource != nil {
				parts = append(parts, fmt.Sprintf("[resource %s]\n%s", resource.URI, resource.Text))
			}
		}
	}
	// Servers that send both repeat the structured result as text.
	if result.StructuredContent != nil && !hasText {
		structured, _ := json.Marshal(result.StructuredContent)
		parts = append(parts, string(structured))
	}
	return strings.Join(parts, "\n")
}
