package openai

import (
	"cmp"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

// minOutputTokens is the lowest limit on output that the API accepts.
const minOutputTokens = 16

type responsesRequest struct {
	Model        string `json:"model"`
	Instructions string `json:"instructions,omitempty"`
	// Input holds inputItems, and reasoning items exactly as they were received.
	Input       []any           `json:"input"`
	Tools       []responsesTool `json:"tools,omitempty"`
	MaxTokens   int             `json:"max_output_tokens,omitempty"`
	ToolChoice  string          `json:"tool_choice,omitempty"`
	Temperature *float64        `json:"temperature,omitempty"`
	Reasoning   reasoning       `json:"reasoning,omitzero"`
	Text        struct {
		Format responsesFormat `json:"format"`
	} `json:"text,omitzero"`
	CacheKey string   `json:"prompt_cache_key,omitempty"`
	Include  []string `json:"include,omitempty"`
	Store    bool     `json:"store"`
	Stream   bool     `json:"stream"`
}

type responsesFormat struct {
	Type string `json:"type"`
	*outputSchema
}

type responsesTool struct {
	Type string `json:"type"`
	function
	// Strict is always false. It is true by default, which would make every
	// argument required.
	Strict bool `json:"strict"`
}

type inputItem struct {
	Type string `json:"type"`
	Role string `json:"role,omitempty"`
	// Content is a string or []inputPart.
	Content   any    `json:"content,omitempty"`
	Phase     string `json:"phase,omitempty"`
	CallID    string `json:"call_id,omitempty"`
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Output    string `json:"output,omitempty"`
}

type inputPart struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Detail   string `json:"detail,omitempty"`
	Filename string `json:"filename,omitempty"`
	FileData string `json:"file_data,omitempty"`
}

// responsesContinuation is what this API stores in [model.Message.Continuation].
type responsesContinuation struct {
	Output []transport.Slot `json:"output"`
}

func responsesBody(a attempt) (any, error) {
	req := a.req
	messages, err := transport.Normalize(req.Messages, nil)
	if err != nil {
		return nil, err
	}
	body := responsesRequest{
		Model:        req.Model,
		Instructions: req.Instructions,
		ToolChoice:   a.toolChoice(),
		Temperature:  a.temperature(),
		Reasoning:    reasoning{a.features.Effort(a.effort)},
		CacheKey:     a.cacheKey(true),
		Stream:       true,
	}
	if limit := a.features.OutputLimit(); limit > 0 {
		body.MaxTokens = max(limit, minOutputTokens)
	}
	// The server stores nothing, so it must hand over reasoning for later requests.
	if capabilities("", req.Model).Thinking && a.features.Use(encryptedReasoning) {
		body.Include = []string{"reasoning.encrypted_content"}
	}
	for _, function := range a.functions() {
		body.Tools = append(body.Tools, responsesTool{Type: "function", function: function})
	}
	if schema := a.outputSchema(); schema != nil {
		body.Text.Format = responsesFormat{"json_schema", schema}
	}
	for _, m := range messages {
		switch m.Role {
		case model.Tool:
			body.Input = append(body.Input, inputItem{Type: "function_call_output", CallID: m.CallID, Output: m.Text()})
		case model.Assistant:
			body.Input = append(body.Input, assistantItems(m)...)
		default:
			body.Input = append(body.Input, inputItem{Type: "message", Role: "user", Content: inputParts(m)})
		}
	}
	return body, nil
}

func assistantItems(m model.Message) []any {
	var items []any
	for _, item := range transport.Arrange(m, transport.Continuation[responsesContinuation](m).Output) {
		call := item.Call
		switch {
		case item.Opaque != nil:
			items = append(items, item.Opaque)
		case call != nil:
			items = append(items, inputItem{Type: "function_call", CallID: call.ID, Name: call.Name, Arguments: string(call.Arguments)})
		default:
			items = append(items, inputItem{Type: "message", Role: "assistant", Content: item.Text, Phase: item.Phase})
		}
	}
	return items
}

func inputParts(m model.Message) []inputPart {
	var parts []inputPart
	for _, part := range m.Parts {
		switch part.Type {
		case model.ImagePart:
			parts = append(parts, inputPart{Type: "input_image", ImageURL: transport.DataURL(part), Detail: "auto"})
		case model.FilePart:
			parts = append(parts, inputPart{Type: "input_file", Filename: cmp.Or(part.Name, unnamedFile), FileData: transport.DataURL(part)})
		default:
			parts = append(parts, inputPart{Type: "input_text", Text: part.Text})
		}
	}
	return parts
}
