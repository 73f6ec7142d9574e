package mcp

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/plainjson"
)

// output converts a server's result into a tool's output.
func (t Tools) output(result *sdk.CallToolResult) harness.Output {
	if result.NeedsInput() {
		return harness.Output{Failure: &harness.Failure{
			Kind:     "unsupported",
			Message:  "the tool stopped to ask for input, which it cannot be given",
			Recovery: "Put what it needs in the arguments, or go on without this tool.",
		}}
	}
	text, media := render(result)
	text = t.redactor().Replace(text)
	if !result.IsError {
		return harness.Output{Text: cmp.Or(text, "The tool succeeded, with no output."), Media: media}
	}
	out := harness.Output{Media: media, Failure: &harness.Failure{Kind: "tool_error", Message: cmp.Or(text, "the tool failed, and gave no reason")}}
	if len(text) > maxErrorBytes {
		out.Text, out.Failure.Message = text, clip.Line(text, 200)
	}
	return out
}

// render returns the text and the images of a result. The text marks the place of
// each image, and names any other binary content, which is left out.
func render(result *sdk.CallToolResult) (text string, media *harness.Media) {
	var parts, texts []string
	var images, omitted [][]byte
	addImage := func(data []byte) {
		images = append(images, data)
		parts = append(parts, fmt.Sprintf("[image %d]", len(images)))
	}
	leaveOut := func(kind, mediaType string, data []byte) {
		omitted = append(omitted, data)
		parts = append(parts, fmt.Sprintf("[%s left out: %s, %d bytes]", kind, mediaType, len(data)))
	}
	for _, content := range result.Content {
		switch content := content.(type) {
		case *sdk.TextContent:
			parts, texts = append(parts, content.Text), append(texts, content.Text)
		case *sdk.ImageContent:
			addImage(content.Data)
		case *sdk.AudioContent:
			leaveOut("audio", content.MIMEType, content.Data)
		case *sdk.ResourceLink:
			parts = append(parts, fmt.Sprintf("[link to resource %s: %s]", content.URI, content.Name))
		case *sdk.EmbeddedResource:
			switch resource := content.Resource; {
			case resource == nil:
			case resource.Blob == nil:
				parts = append(parts, fmt.Sprintf("[resource %s]\n%s", resource.URI, resource.Text))
			case strings.HasPrefix(bareType(resource.MIMEType), "image/"):
				addImage(resource.Blob)
			default:
				leaveOut("resource "+resource.URI, resource.MIMEType, resource.Blob)
			}
		}
	}
	structured, _ := json.Marshal(result.StructuredContent) // It was decoded from JSON.
	if string(structured) != "null" && !repeats(texts, result.StructuredContent) {
		parts = append(parts, withoutCopies(string(structured), slices.Concat(images, omitted)))
	}
	if len(images) > 0 {
		media = &harness.Media{Images: images}
	}
	return strings.Join(parts, "\n"), media
}

// minCopyBytes is the size below which base64 could match ordinary text by chance.
const minCopyBytes = 16

// withoutCopies removes a result's binary content from its structured content.
// Some servers repeat it there in base64, which would fill the model's context.
func withoutCopies(structured string, binaries [][]byte) string {
	for _, data := range binaries {
		if len(data) >= minCopyBytes {
			structured = strings.ReplaceAll(structured, base64.StdEncoding.EncodeToString(data), "[the binary content above]")
		}
	}
	return structured
}

// repeats reports whether a result's texts already hold its structured content.
// The protocol only recommends that, and many servers send just a summary as text.
func repeats(texts []string, structured any) bool {
	switch value := structured.(type) {
	case map[string]any:
		// Server libraries wrap a value in an object, as in {"result": 5}.
		if len(value) == 1 && repeats(texts, slices.Collect(maps.Values(value))[0]) {
			return true
		}
	case []any:
		// They also send a list as one text for each item.
		if len(value) > 0 && slices.EqualFunc(texts, value, spells) {
			return true
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool { return spells(text, structured) })
}

// spells reports whether a text is the given string, or the given value as JSON.
func spells(text string, value any) bool {
	var decoded any
	return value == text ||
		json.Valid([]byte(text)) && plainjson.Decode([]byte(text), &decoded) == nil && reflect.DeepEqual(decoded, value)
}
