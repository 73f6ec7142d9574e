package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

const (
	unnamedFile = "document.pdf"
	// afterResults is the assistant message for models that need one between a
	// tool message and a user message.
	afterResults = "I have the results."
	// unsignedCall is the signature that Gemini accepts on a call that it did not
	// make itself.
	unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`
)

type chatMessage struct {
	Role string `json:"role"`
	// Content is a string or []chatPart.
	Content    any        `json:"content"`
	ToolCalls  []chatCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	vendorFields
}

// vendorFields hold a model's reasoning, which each service names differently. They
// are sent back with the assistant message under the names that they came with.
type vendorFields struct {
	ReasoningContent *string           `json:"reasoning_content,omitempty"`
	Reasoning        *string           `json:"reasoning,omitempty"`
	ReasoningDetails []json.RawMessage `json:"reasoning_details,omitempty"`
	ExtraContent     json.RawMessage   `json:"extra_content,omitempty"`
}

// chatContinuation is what this API stores in [model.Message.Continuation].
type chatContinuation struct {
	vendorFields
	// CallExtras holds each call's extra_content, by the call's position.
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

func chatMessages(a attempt) ([]chatMessage, error) {
	messages, err := transport.Normalize(a.req.Messages, nil)
	if err != nil {
		return nil, err
	}
	// Claude's cache matches whole messages. The others match token by token.
	if !a.quirks.cacheControl {
		messages = transport.JoinUsers(messages)
	}
	var out []chatMessage
	if a.req.Instructions != "" {
		out = append(out, chatMessage{Role: "system", Content: a.req.Instructions})
	}
	var ids transport.CallIDs
	for i, m := range messages {
		followsTool := i > 0 && messages[i-1].Role == model.Tool
		if m.Role == model.User && followsTool && (a.quirks.noUserAfterTool || !a.features.Use(userAfterTool)) {
			out = append(out, assistantMessage(a, model.NewMessage(model.Assistant, afterResults), &ids))
		}
		if m.Role == model.Assistant {
			out = append(out, assistantMessage(a, m, &ids))
		} else {
			out = append(out, chatMessage{Role: string(m.Role), Content: chatContent(m), ToolCallID: ids.Of(m)})
		}
	}
	return out, nil
}

func assistantMessage(a attempt, m model.Message, ids *transport.CallIDs) chatMessage {
	kept := transport.Continuation[chatContinuation](m)
	if a.quirks.needsReasoning && kept.Reasoning == nil {
		kept.ReasoningContent = cmp.Or(kept.ReasoningContent, new(""))
	}
	// Some servers stream reasoning in a field that they do not accept back.
	if (kept.ReasoningContent != nil || kept.Reasoning != nil) && !a.features.Use(earlierReasoning) {
		kept.ReasoningContent, kept.Reasoning = nil, nil
	}
	if a.quirks.needsSignatures && len(kept.CallExtras) == 0 {
		// Gemini signs only the first call of a message.
		kept.CallExtras = map[int]json.RawMessage{0: json.RawMessage(unsignedCall)}
	}
	message := chatMessage{Role: "assistant", Content: chatContent(m), vendorFields: kept.vendorFields}
	for i, call := range m.Calls {
		// Reasoning details refer to calls by the provider's IDs, and Kimi reads
		// the tool's name from the ID. All other models get Belay's own IDs,
		// which have the only form that Mistral accepts.
		needsProvidersID := len(kept.ReasoningDetails) > 0 || strings.HasPrefix(call.ProviderID, "functions.")
		c := chatCall{ID: ids.Assign(call, needsProvidersID), Type: "function", ExtraContent: kept.CallExtras[i]}
		c.Function.Name, c.Function.Arguments = call.Name, string(call.Arguments)
		message.ToolCalls = append(message.ToolCalls, c)
	}
	return message
}

// chatContent returns a string unless the message has media, because some servers
// accept only strings.
func chatContent(m model.Message) any {
	var parts []chatPart
	media := false
	for _, part := range m.Parts {
		switch part.Type {
		case model.ImagePart:
			parts, media = append(parts, chatPart{Type: "image_url", Image: chatImage{transport.DataURL(part)}}), true
		case model.FilePart:
			parts, media = append(parts, chatPart{Type: "file", File: chatFile{cmp.Or(part.Name, unnamedFile), transport.DataURL(part)}}), true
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
