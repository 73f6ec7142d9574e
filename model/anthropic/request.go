package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

const defaultMaxTokens = 8192

type request struct {
	Model      string    `json:"model"`
	MaxTokens  int       `json:"max_tokens"`
	System     []block   `json:"system,omitempty"`
	Tools      []tool    `json:"tools,omitempty"`
	ToolChoice typed     `json:"tool_choice,omitzero"`
	Messages   []message `json:"messages"`
	Thinking   struct {
		Type   string `json:"type"`
		Budget int    `json:"budget_tokens,omitempty"`
	} `json:"thinking,omitzero"`
	OutputConfig struct {
		Effort string        `json:"effort,omitempty"`
		Format *outputFormat `json:"format,omitempty"`
	} `json:"output_config,omitzero"`
	Temperature *float64 `json:"temperature,omitempty"`
	Stream      bool     `json:"stream"`

	// prefix is a hash of everything that the reply's thinking will be bound to.
	prefix string
}

type outputFormat struct {
	Type   string          `json:"type"`
	Schema json.RawMessage `json:"schema"`
}

type typed struct {
	Type string `json:"type"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"input_schema"`
	Cache       typed           `json:"cache_control,omitzero"`
}

type message struct {
	Role    model.Role `json:"role"`
	Content []block    `json:"content"`
}

// block is any kind of content block.
type block struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	Source    source          `json:"source,omitzero"`
	Thinking  *string         `json:"thinking,omitempty"`
	Signature string          `json:"signature,omitempty"`
	Data      string          `json:"data,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Content   string          `json:"content,omitempty"`
	IsError   bool            `json:"is_error,omitempty"`
	Cache     typed           `json:"cache_control,omitzero"`
}

func (b block) isThinking() bool { return b.Type == "thinking" || b.Type == "redacted_thinking" }

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// newRequest builds a request. It needs the description d only if req sets an effort.
//
// A run's last request keeps its tools callable, because a change of tool_choice
// would invalidate the cached messages.
func newRequest(req model.Request, d description, features *transport.Features) (*request, error) {
	messages, err := transport.Normalize(req.Messages, func(m model.Message) bool {
		return transport.Continuation[continuation](m).Paused
	})
	if err != nil {
		return nil, err
	}
	body := &request{Model: req.Model, MaxTokens: cmp.Or(features.OutputLimit(), defaultMaxTokens), Stream: true}
	if !transport.Blank(req.Instructions) {
		body.System = []block{{Type: "text", Text: req.Instructions}}
	}
	specs := req.Tools
	if len(specs) == 0 {
		// The API refuses earlier calls unless their tools are defined.
		specs = calledTools(messages)
		if len(specs) > 0 {
			body.ToolChoice = typed{"none"}
		}
	}
	for _, spec := range features.Tools(specs, false) {
		body.Tools = append(body.Tools, tool{Name: spec.Name, Description: spec.Description, Schema: spec.Schema})
	}
	if body.prefix, err = body.addHistory(transport.JoinUsers(messages)); err != nil {
		return nil, transport.Permanent("the request for model %q cannot be encoded: %v", req.Model, err)
	}
	body.markCache(transport.InConversation(req))
	body.setEffort(req.Effort, d, features)
	body.Temperature = features.Temperature(body.acceptsTemperature())
	schema := transport.ClosedSchema(req.OutputSchema)
	if schema != nil && features.Use(transport.StructuredOutput, string(schema)) {
		body.OutputConfig.Format = &outputFormat{"json_schema", schema}
	}
	return body, nil
}

// calledTools returns an empty definition for each tool that messages have called.
func calledTools(messages []model.Message) []model.ToolSpec {
	var specs []model.ToolSpec
	seen := map[string]bool{}
	for _, m := range messages {
		for _, call := range m.Calls {
			if !seen[call.Name] {
				specs, seen[call.Name] = append(specs, model.ToolSpec{Name: call.Name}), true
			}
		}
	}
	return specs
}

// markCache sets up to three cache breakpoints: after the tools and instructions,
// at the end, and where the previous request ended. The server looks back only a
// few blocks from a breakpoint, so after many calls it would not find that end by
// itself. Writing to the cache costs extra, so messages are marked only if the
// request is part of a conversation.
func (r *request) markCache(inConversation bool) {
	ephemeral := typed{"ephemeral"}
	if len(r.System) > 0 {
		r.System[0].Cache = ephemeral
	} else if len(r.Tools) > 0 {
		r.Tools[len(r.Tools)-1].Cache = ephemeral
	}
	marked := 0
	for _, m := range slices.Backward(r.Messages) {
		if !inConversation || marked == 2 {
			return
		}
		if m.Role == model.User {
			m.Content[len(m.Content)-1].Cache = ephemeral
			marked++
		}
	}
}
