package mcp_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/mcp"
)

func returns(result *sdk.CallToolResult) sdk.ToolHandler {
	return func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) { return result, nil }
}

func TestImagesArePassedOnAndOtherBinaryContentIsNamed(t *testing.T) {
	server := serve(t, true)
	content := []sdk.Content{
		&sdk.ImageContent{MIMEType: "image/png", Data: []byte("one")},
		&sdk.AudioContent{MIMEType: "audio/wav", Data: []byte("abc")},
		&sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "shot://2", MIMEType: "Image/JPEG", Blob: []byte("two")}},
	}
	server.add("works", returns(&sdk.CallToolResult{Content: content}))
	server.add("fails", returns(&sdk.CallToolResult{Content: content, IsError: true}))
	bound := server.bind(t, mcp.Tools{})
	assert.Equal(t, "[image 1]\n[audio left out: audio/wav, 3 bytes]\n[image 2]", bound.Text("works", `{}`))
	for _, name := range bound.Names() {
		out, err := bound.Call(name, `{}`)
		require.NoError(t, err)
		assert.Equal(t, [][]byte{[]byte("one"), []byte("two")}, out.Media.Images, name)
	}
}

func TestStructuredContentIsShownUnlessTheTextRepeatsIt(t *testing.T) {
	server := serve(t, true)
	for _, c := range []struct {
		texts            []string
		structured, want string
	}{
		{nil, `{"id":9007199254740993}`, `{"id":9007199254740993}`},
		{[]string{"Found 1 order."}, `{"orders":["A-1"]}`, "Found 1 order.\n" + `{"orders":["A-1"]}`},
		{[]string{`{"a":1}`}, `{"a":1,"b":2}`, `{"a":1}` + "\n" + `{"a":1,"b":2}`},
		{[]string{"4 orders"}, `{"late":4}`, "4 orders\n" + `{"late":4}`},
		{[]string{`{ "b": 2, "a": 1 }`}, `{"a":1,"b":2}`, `{ "b": 2, "a": 1 }`},
		{[]string{"Found it.", `{"a":1}`}, `{"a":1}`, "Found it.\n" + `{"a":1}`},
		{[]string{"shipped"}, `{"result":"shipped"}`, "shipped"},
		{[]string{"5"}, `{"result":5}`, "5"},
		{[]string{"a", `{"b":1}`}, `{"result":["a",{"b":1}]}`, "a\n" + `{"b":1}`},
		{[]string{"shipped"}, `null`, "shipped"},
	} {
		result := &sdk.CallToolResult{StructuredContent: json.RawMessage(c.structured)}
		for _, text := range c.texts {
			result.Content = append(result.Content, &sdk.TextContent{Text: text})
		}
		server.add("lookup", returns(result))
		assert.Equal(t, c.want, server.bind(t, mcp.Tools{}).Text("lookup", `{}`))
	}
}

func TestBinaryContentIsNotRepeatedAsBase64(t *testing.T) {
	server := serve(t, true)
	data := []byte(strings.Repeat("\xfb\xff\xfe binary", 100))
	encoded := base64.StdEncoding.EncodeToString(data)
	for marker, content := range map[string]sdk.Content{
		"[image 1]":       &sdk.ImageContent{MIMEType: "image/png", Data: data},
		"[audio left out": &sdk.AudioContent{MIMEType: "audio/wav", Data: data},
		"[resource a://b": &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "a://b", Blob: data}},
	} {
		structured := map[string]any{"content": []sdk.Content{content}, "url": "data:;base64," + encoded, "width": 640}
		server.add("read", returns(&sdk.CallToolResult{Content: []sdk.Content{content}, StructuredContent: structured}))
		text := server.bind(t, mcp.Tools{}).Text("read", `{}`)
		assert.Contains(t, text, marker)
		assert.Contains(t, text, `"width":640`)
		assert.NotContains(t, text, encoded[:40])
	}
}
