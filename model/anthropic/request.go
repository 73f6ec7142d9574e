package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/belay/belay/internal/modelwire"
	"github.com/belay/belay/model"
)

const (
	defaultMaxTokens = 8192
	minBudgetTokens  = 1024
)

var budgetTokens = map[string]int{"low": 2048, "medium": 8192, "high": 24576}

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
		Effort string `json:"effort"`
	} `json:"output_config,omitzero"`
	Stream bool `json:"stream"`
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

// newRequest also returns the hash of all that the reply's thinking will be
// bound to.
func newRequest(req model.Request) (body *request, prefix string, err error) {
	messages, err := modelwire.Normalize(req.Messages, func(m model.Message) bool {
		return modelwire.Continuation[continuation](m).Paused
	})
	if err != nil {
		return nil, "", err
	}
	body = &request{Model: req.Model, MaxTokens: cmp.Or(req.MaxOutputTokens, defaultMaxTokens), Stream: true}
	if !modelwire.Blank(req.Instructions) {
		body.System = []block{{Type: "text", Text: req.Instructions}}
	}
	specs := req.Tools
	if len(specs) == 0 {
		// Calls in the history need their tools to be defined.
		if specs = calledTools(messages); len(specs) > 0 {
			body.ToolChoice = typed{"none"}
		}
	}
	for _, spec := range specs {
		body.Tools = append(body.Tools, tool{Name: spec.Name, Description: spec.Description, Schema: modelwire.Schema(spec)})
	}
	if prefix, err = body.addHistory(messages); err != nil {
		return nil, "", modelwire.Permanent("the request for model %q cannot be encoded: %v", req.Model, err)
	}
	body.markCache(req.Purpose == model.ForAgent || req.Purpose == "")
	return body, prefix, nil
}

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

// markCache sets up to three breakpoints: after the tools and instructions, at
// the end, and where the last request ended, which the server would not find
// behind a long batch of calls. Writing to the cache costs extra, so messages
// are marked only if a later request will extend them.
func (r *request) markCache(extended bool) {
	ephemeral := typed{"ephemeral"}
	if len(r.System) > 0 {
		r.System[0].Cache = ephemeral
	} else if len(r.Tools) > 0 {
		r.Tools[len(r.Tools)-1].Cache = ephemeral
	}
	marked := 0
	for _, m := range slices.Backward(r.Messages) {
		if !extended || marked == 2 {
			return
		}
		if m.Role == model.User {
			m.Content[len(m.Content)-1].Cache = ephemeral
			marked++
		}
	}
}

func (r *request) setEffort(effort string, d description) {
	budget := min(budgetTokens[effort], r.MaxTokens/2)
	switch {
	case effort == "none" && d.disabled:
		r.Thinking.Type = "disabled"
		return
	case effort == "none":
		effort = "low"
	case d.adaptive:
		r.Thinking.Type = "adaptive"
	case d.budget && budget >= minBudgetTokens && r.turnAllowsThinking():
		r.Thinking.Type, r.Thinking.Budget = "enabled", budget
	}
	if d.effort {
		r.OutputConfig.Effort = effort
	}
}

// turnAllowsThinking reports whether the assistant's current turn, if it has
// begun, began with thinking. Models with a thinking budget require that.
func (r *request) turnAllowsThinking() bool {
	allows := true
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == model.Assistant {
			allows = m.Content[0].isThinking()
		} else if m.Content[0].Type != "tool_result" {
			break
		}
	}
	return allows
}
