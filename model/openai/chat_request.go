package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/belay/belay/internal/modelwire"
	"github.com/belay/belay/model"
)

type chatRequest struct {
	Model         string        `json:"model"`
	Messages      []chatMessage `json:"messages"`
	Tools         []chatTool    `json:"tools,omitempty"`
	MaxTokens     int           `json:"max_completion_tokens,omitempty"`
	Effort        string        `json:"reasoning_effort,omitempty"`
	Stream        bool          `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

type chatTool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

type chatMessage struct {
	Role string `json:"role"`
	// Content is a string or []chatPart.
	Content    any        `json:"content"`
	ToolCalls  []chatCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	vendorFields
}

// vendorFields go back with an assistant's message under the names they came by.
type vendorFields struct {
	ReasoningContent *string           `json:"reasoning_content,omitempty"`
	ReasoningDetails []json.RawMessage `json:"reasoning_details,omitempty"`
	ExtraContent     json.RawMessage   `json:"extra_content,omitempty"`
}

type chatContinuation struct {
	vendorFields
	// CallExtras holds each call's extra_content, by position.
	CallExtras map[int]json.RawMessage `json:"call_extras,omitempty"`
}

type chatCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content,omitempty"`
}

type chatPart struct {
	Type  string    `json:"type"`
	Text  string    `json:"text,omitempty"`
	Image chatImage `json:"image_url,omitzero"`
	File  chatFile  `json:"file,omitzero"`
}

type chatImage struct {
	URL string `json:"url"`
}

type chatFile struct {
	Name string `json:"filename"`
	Data string `json:"file_data"`
}

const unnamedFile = "document.pdf"

func chatBody(req model.Request) (any, error) {
	messages, err := modelwire.Normalize(req.Messages, nil)
	if err != nil {
		return nil, err
	}
	body := chatRequest{Model: req.Model, MaxTokens: req.MaxOutputTokens, Effort: req.Effort, Stream: true}
	body.StreamOptions.IncludeUsage = true
	for _, tool := range req.Tools {
		body.Tools = append(body.Tools, chatTool{"function", function{tool.Name, tool.Description, modelwire.Schema(tool)}})
	}
	if req.Instructions != "" {
		body.Messages = append(body.Messages, chatMessage{Role: "system", Content: req.Instructions})
	}
	var ids modelwire.CallIDs
	for _, m := range messages {
		kept := modelwire.Continuation[chatContinuation](m)
		message := chatMessage{Role: string(m.Role), Content: chatContent(m), ToolCallID: ids.Of(m), vendorFields: kept.vendorFields}
		for i, call := range m.Calls {
			// Reasoning details refer to calls by the provider's IDs, and Kimi
			// reads the tool's name from one. Others take ours, and Mistral
			// takes only IDs of that form.
			providers := len(kept.ReasoningDetails) > 0 || strings.HasPrefix(call.ProviderID, "functions.")
			c := chatCall{ID: ids.Assign(call, providers), Type: "function", ExtraContent: kept.CallExtras[i]}
			c.Function.Name, c.Function.Arguments = call.Name, string(call.Arguments)
			message.ToolCalls = append(message.ToolCalls, c)
		}
		body.Messages = append(body.Messages, message)
	}
	return body, nil
}

// chatContent prefers a string, which is all that some servers take.
func chatContent(m model.Message) any {
	var parts []chatPart
	media := false
	for _, part := range m.Parts {
		switch part.Type {
		case model.ImagePart:
			parts, media = append(parts, chatPart{Type: "image_url", Image: chatImage{modelwire.DataURL(part)}}), true
		case model.FilePart:
			parts, media = append(parts, chatPart{Type: "file", File: chatFile{cmp.Or(part.Name, unnamedFile), modelwire.DataURL(part)}}), true
		default:
			parts = append(parts, chatPart{Type: "text", Text: part.Text})
		}
	}
	switch {
	case media:
		return parts
	case len(parts) == 0:
		return nil
	}
	return m.Text()
}
