package ollama

import (
	"cmp"
	"encoding/json"

	"github.com/ollama/ollama/api"

	"github.com/belay/belay/internal/providers/catalogue"
	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

// continuation is what this API stores in [model.Message.Continuation].
type continuation struct {
	Thinking string `json:"thinking"`
}

// format is Ollama's structured output. It refuses schemas that it cannot compile.
var format = transport.Feature{Name: "format", Phrases: []string{"format", "grammar"}}

func chatRequest(req model.Request, d description, features *transport.Features) (*api.ChatRequest, error) {
	chat := &api.ChatRequest{
		Model:   req.Model,
		Options: map[string]any{"num_ctx": cmp.Or(req.ContextWindow, d.ContextWindow)},
		Think:   think(req.Effort, d),
		// By default, Ollama drops whatever does not fit and still reports success.
		Truncate: new(false),
		Shift:    new(false),
	}
	if req.MaxOutputTokens > 0 {
		chat.Options["num_predict"] = req.MaxOutputTokens
	}
	if req.Temperature != nil {
		chat.Options["temperature"] = *req.Temperature
	}
	// Ollama enforces a format from the first token, which would prevent tool calls.
	if len(req.Tools) == 0 && len(req.OutputSchema) > 0 && features.Use(format, string(req.OutputSchema)) {
		chat.Format = req.OutputSchema
	}
	// Ollama silently drops the keywords that it does not know, such as $ref.
	for _, spec := range features.Tools(req.Tools, true) {
		var parameters api.ToolFunctionParameters
		if err := json.Unmarshal(spec.Schema, &parameters); err != nil {
			return nil, transport.Permanent("the schema of tool %q is not one that Ollama takes: %v", spec.Name, err)
		}
		chat.Tools = append(chat.Tools, api.Tool{
			Type:     "function",
			Function: api.ToolFunction{Name: spec.Name, Description: spec.Description, Parameters: parameters},
		})
	}
	var err error
	chat.Messages, err = chatMessages(req, d)
	return chat, err
}

// think expresses an effort as a value that the model has, because Ollama refuses
// any other. A model has named levels, or an on and off switch, or both.
func think(effort string, d description) *api.ThinkValue {
	on := effort != "none"
	switch {
	case effort == "" || !d.Thinking:
		return nil
	case !d.thinking.Valid(), !on && d.thinking.Supports(false):
		return &api.ThinkValue{Value: on}
	}
	var levels []string
	for _, value := range d.thinking.Values {
		if level, named := value.(string); named {
			levels = append(levels, level)
		}
	}
	if level := catalogue.NearestEffort(effort, levels); level != "" {
		return &api.ThinkValue{Value: level}
	}
	if d.thinking.Supports(on) {
		return &api.ThinkValue{Value: on}
	}
	return nil
}

func chatMessages(req model.Request, d description) ([]api.Message, error) {
	messages, err := transport.Normalize(req.Messages, nil)
	if err != nil {
		return nil, err
	}
	var out []api.Message
	if req.Instructions != "" {
		out = append(out, api.Message{Role: "system", Content: req.Instructions})
	}
	toolNames := map[string]string{}
	for _, m := range transport.JoinUsers(messages) {
		message := api.Message{
			Role:       string(m.Role),
			Content:    m.Text(),
			Thinking:   transport.Continuation[continuation](m).Thinking,
			ToolName:   toolNames[m.CallID],
			ToolCallID: m.CallID,
		}
		for _, part := range m.Parts {
			switch {
			case part.Type == model.FilePart:
				return nil, transport.Rejected("file %q is a PDF, which Ollama cannot read: attach its text instead", part.Name)
			case part.Type == model.ImagePart && !d.Images:
				return nil, transport.Rejected("model %q cannot see images: choose one with vision", req.Model)
			case part.Type == model.ImagePart:
				message.Images = append(message.Images, part.Data)
			}
		}
		for i, call := range m.Calls {
			function := api.ToolCallFunction{Index: i, Name: call.Name}
			if err := json.Unmarshal(call.Arguments, &function.Arguments); err != nil {
				return nil, transport.Permanent("the arguments of an earlier call to %s cannot be read: %v", call.Name, err)
			}
			message.ToolCalls = append(message.ToolCalls, api.ToolCall{ID: call.ID, Function: function})
			toolNames[call.ID] = call.Name
		}
		out = append(out, message)
	}
	return out, nil
}
