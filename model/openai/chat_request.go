package openai

import "github.com/belay/belay/internal/providers/transport"

type chatRequest struct {
	Model               string        `json:"model"`
	Messages            []chatMessage `json:"messages"`
	Tools               []chatTool    `json:"tools,omitempty"`
	ToolChoice          string        `json:"tool_choice,omitempty"`
	MaxTokens           int           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int           `json:"max_completion_tokens,omitempty"`
	Temperature         *float64      `json:"temperature,omitempty"`
	Effort              string        `json:"reasoning_effort,omitempty"`
	Reasoning           reasoning     `json:"reasoning,omitzero"`
	Thinking            typed         `json:"thinking,omitzero"`
	Format              chatFormat    `json:"response_format,omitzero"`
	CacheKey            string        `json:"prompt_cache_key,omitempty"`
	CacheControl        typed         `json:"cache_control,omitzero"`
	Stream              bool          `json:"stream"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options,omitzero"`
}

type typed struct {
	Type string `json:"type"`
}

type chatTool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type chatFormat struct {
	Type   string        `json:"type"`
	Schema *outputSchema `json:"json_schema"`
}

func chatBody(a attempt) (any, error) {
	messages, err := chatMessages(a)
	if err != nil {
		return nil, err
	}
	body := chatRequest{
		Model:       a.req.Model,
		Messages:    messages,
		ToolChoice:  a.toolChoice(),
		Temperature: a.temperature(),
		CacheKey:    a.cacheKey(a.quirks.cacheKeyField),
		Stream:      true,
	}
	body.StreamOptions.IncludeUsage = !a.quirks.noStreamOptions && a.features.Use(streamOptions)
	body.setLimit(a)
	body.setEffort(a)
	for _, function := range a.functions() {
		body.Tools = append(body.Tools, chatTool{"function", function})
	}
	if schema := a.outputSchema(); schema != nil {
		body.Format = chatFormat{"json_schema", schema}
	}
	if a.quirks.cacheControl && transport.InConversation(a.req) && a.features.Use(cacheControl) {
		// At the top level, this caches everything up to the last message.
		body.CacheControl = typed{"ephemeral"}
	}
	return body, nil
}

// setLimit sends the limit on output under one of its two names. A server that
// refuses either name mentions the newer one, and then gets the other.
func (r *chatRequest) setLimit(a attempt) {
	limit := a.features.OutputLimit()
	if limit == 0 {
		return
	}
	newName := a.quirks.newLimitField
	if !a.features.Use(limitField) {
		newName = !newName
	}
	if newName {
		r.MaxCompletionTokens = limit
	} else {
		r.MaxTokens = limit
	}
}

func (r *chatRequest) setEffort(a attempt) {
	switch {
	case a.quirks.thinkingSwitch && a.req.Effort == "none":
		r.Thinking = typed{"disabled"}
	case a.quirks.onlyHighEffort && a.effort != "" && a.effort != "none":
		r.Effort = a.features.Effort("high")
	case a.quirks.nestedEffort:
		r.Reasoning.Effort = a.features.Effort(a.effort)
	default:
		r.Effort = a.features.Effort(a.effort)
	}
}
