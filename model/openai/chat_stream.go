package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/belay/belay/internal/modelwire"
	"github.com/belay/belay/model"
)

type chatChunk struct {
	Choices []struct {
		Delta        chatDelta `json:"delta"`
		FinishReason string    `json:"finish_reason"`
	} `json:"choices"`
	Usage *struct {
		Prompt        int          `json:"prompt_tokens"`
		Completion    int          `json:"completion_tokens"`
		Total         int          `json:"total_tokens"`
		PromptDetails tokenDetails `json:"prompt_tokens_details"`
	} `json:"usage"`
	Error json.RawMessage `json:"error"`
}

type chatDelta struct {
	Content   deltaContent   `json:"content"`
	Refusal   string         `json:"refusal"`
	ToolCalls []callFragment `json:"tool_calls"`
	vendorFields
}

// deltaContent is a string or, from Mistral, a list of parts.
type deltaContent string

func (c *deltaContent) UnmarshalJSON(data []byte) error {
	var parts []chatPart
	if json.Unmarshal(data, &parts) != nil {
		return json.Unmarshal(data, (*string)(c))
	}
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(part.Text)
	}
	*c = deltaContent(text.String())
	return nil
}

type chatStream struct {
	text      *modelwire.Text
	calls     callJoiner
	reasoning *strings.Builder // nil unless the server sent the field
	details   detailJoiner
	extra     json.RawMessage
	begun     bool
	refused   bool
	finish    string
	used      *model.Usage
}

func newChatStream(req model.Request, onText func(string)) stream {
	return &chatStream{text: modelwire.NewText(req.Tools, onText)}
}

func (s *chatStream) usage() *model.Usage { return s.used }

func (s *chatStream) add(event ssestream.Event) (bool, error) {
	if bytes.HasPrefix(event.Data, []byte("[DONE]")) {
		if !s.begun {
			return false, modelwire.ErrCut
		}
		return true, nil
	}
	if event.Type == "error" {
		return false, modelwire.ParseFailure(event.Data)
	}
	var chunk chatChunk
	if err := json.Unmarshal(event.Data, &chunk); err != nil {
		return false, fmt.Errorf("unreadable event: %w", err)
	}
	// Usage may come more than once, each time as a total.
	if u := chunk.Usage; u != nil && u.Prompt+u.Completion > 0 {
		s.used = &model.Usage{
			InputTokens: u.Prompt,
			// xAI and Gemini count reasoning only in the total.
			OutputTokens:     max(u.Completion, u.Total-u.Prompt),
			CacheReadTokens:  u.PromptDetails.Cached,
			CacheWriteTokens: u.PromptDetails.CacheWrite,
		}
	}
	if present(chunk.Error) {
		return false, modelwire.ParseFailure(event.Data)
	}
	for _, choice := range chunk.Choices {
		s.begun = true
		s.finish = cmp.Or(choice.FinishReason, s.finish)
		if s.finish == "error" || s.finish == "insufficient_system_resource" {
			return false, fmt.Errorf("finish reason %q", s.finish)
		}
		if err := s.addDelta(choice.Delta); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (s *chatStream) addDelta(delta chatDelta) error {
	s.text.Write(string(delta.Content) + delta.Refusal)
	s.refused = s.refused || delta.Refusal != ""
	for _, fragment := range delta.ToolCalls {
		s.calls.add(fragment)
	}
	if delta.ReasoningContent != nil {
		s.reasoning = cmp.Or(s.reasoning, new(strings.Builder))
		s.reasoning.WriteString(*delta.ReasoningContent)
	}
	if present(delta.ExtraContent) {
		s.extra = delta.ExtraContent
	}
	for _, detail := range delta.ReasoningDetails {
		if err := s.details.add(detail); err != nil {
			return fmt.Errorf("unreadable reasoning: %w", err)
		}
	}
	return nil
}

func (s *chatStream) reply() (model.Reply, error) {
	reply := model.Reply{Stop: model.Complete, Usage: s.used}
	switch {
	case s.finish == "length" || s.finish == "model_length":
		reply.Stop = model.Length
	case s.finish == "content_filter" || s.refused:
		reply.Stop = model.Refused
	}
	details, err := s.details.joined()
	if err != nil {
		return model.Reply{Usage: s.used}, err
	}
	kept := chatContinuation{vendorFields{ReasoningDetails: details, ExtraContent: s.extra}, map[int]json.RawMessage{}}
	if s.reasoning != nil {
		kept.ReasoningContent = new(s.reasoning.String())
	}
	var calls []model.ToolCall
	for i, call := range s.calls.calls {
		cut := reply.Stop != model.Complete && i == len(s.calls.calls)-1
		calls = append(calls, modelwire.NewCall(call.id, call.name, string(call.arguments), cut))
		if call.extra != nil {
			kept.CallExtras[i] = call.extra
		}
	}
	reply.Message = s.text.Finish(calls, reply.Stop)
	if s.reasoning != nil || s.extra != nil || len(details)+len(kept.CallExtras) > 0 {
		reply.Message.Continuation, err = json.Marshal(kept)
	}
	return reply, err
}
