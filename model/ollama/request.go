package ollama

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/ollama/ollama/api"

	"github.com/belay/belay/internal/modelwire"
	"github.com/belay/belay/model"
)

type continuation struct {
	Thinking string `json:"thinking"`
}

func chatRequest(req model.Request, d description) (*api.ChatRequest, error) {
	chat := &api.ChatRequest{
		Model:   req.Model,
		Options: map[string]any{"num_ctx": cmp.Or(req.ContextWindow, d.ContextWindow)},
		Think:   think(req.Effort, d),
		// Left to itself, Ollama drops what does not fit and reports success.
		Truncate: new(false),
		Shift:    new(false),
	}
	if req.MaxOutputTokens > 0 {
		chat.Options["num_predict"] = req.MaxOutputTokens
	}
	for _, spec := range req.Tools {
		parameters, err := toolParameters(modelwire.Schema(spec))
		if err != nil {
			return nil, modelwire.Permanent("the schema of tool %q is not one that Ollama takes: %v", spec.Name, err)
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

// think asks only for what the model has, since anything else is refused.
func think(effort string, d description) *api.ThinkValue {
	switch {
	case effort == "" || !d.Thinking:
		return nil
	case d.thinking.Valid() && d.thinking.Supports(effort):
		return &api.ThinkValue{Value: effort}
	case d.thinking.Valid() && !d.thinking.Supports(effort != "none"):
		return nil
	}
	return &api.ThinkValue{Value: effort != "none"}
}

func chatMessages(req model.Request, d description) ([]api.Message, error) {
	messages, err := modelwire.Normalize(req.Messages, nil)
	if err != nil {
		return nil, err
	}
	var out []api.Message
	if req.Instructions != "" {
		out = append(out, api.Message{Role: "system", Content: req.Instructions})
	}
	toolNames := map[string]string{}
	for _, m := range messages {
		message := api.Message{
			Role:       string(m.Role),
			Content:    m.Text(),
			Thinking:   modelwire.Continuation[continuation](m).Thinking,
			ToolName:   toolNames[m.CallID],
			ToolCallID: m.CallID,
		}
		for _, part := range m.Parts {
			switch {
			case part.Type == model.FilePart:
				return nil, modelwire.Permanent("file %q is a PDF, which Ollama cannot read: attach its text instead", part.Name)
			case part.Type == model.ImagePart && !d.Images:
				return nil, modelwire.Permanent("model %q cannot see images: choose one with vision", req.Model)
			case part.Type == model.ImagePart:
				message.Images = append(message.Images, part.Data)
			}
		}
		for i, call := range m.Calls {
			function := api.ToolCallFunction{Index: i, Name: call.Name}
			if err := json.Unmarshal(call.Arguments, &function.Arguments); err != nil {
				return nil, fmt.Errorf("arguments of an earlier call to %s: %w", call.Name, err)
			}
			message.ToolCalls = append(message.ToolCalls, api.ToolCall{ID: call.ID, Function: function})
			toolNames[call.ID] = call.Name
		}
		out = append(out, message)
	}
	return out, nil
}

// toolParameters reads a JSON Schema as the subset that Ollama knows.
func toolParameters(schema json.RawMessage) (api.ToolFunctionParameters, error) {
	var parameters api.ToolFunctionParameters
	if json.Unmarshal(schema, &parameters) == nil {
		return parameters, nil
	}
	// Only now, because going through a map loses the order of the properties.
	var tree any
	if err := json.Unmarshal(schema, &tree); err != nil {
		return parameters, err
	}
	schema, err := json.Marshal(withoutBooleans(tree))
	if err != nil {
		return parameters, err
	}
	parameters = api.ToolFunctionParameters{}
	err = json.Unmarshal(schema, &parameters)
	return parameters, err
}

// withoutBooleans spells the schema true, which Ollama cannot read, as {}.
func withoutBooleans(schema any) any {
	object, ok := schema.(map[string]any)
	if !ok {
		return struct{}{}
	}
	properties, _ := object["properties"].(map[string]any)
	for name, property := range properties {
		properties[name] = withoutBooleans(property)
	}
	choices, _ := object["anyOf"].([]any)
	for i, choice := range choices {
		choices[i] = withoutBooleans(choice)
	}
	return object
}
