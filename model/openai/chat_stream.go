package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/internal/text/bigjson"
	"github.com/belay/belay/model"
)

type chatChunk struct {
	Choices []struct {
		Delta        chatDelta `json:"delta"`
		FinishReason string    `json:"finish_reason"`
	} `json:"choices"`
	Usage *chatUsage `json:"usage"`
	// Timings is where older versions of llama.cpp report cached tokens.
	Timings struct {
		Cached int `json:"cache_n"`
	} `json:"timings"`
	Error json.RawMessage `json:"error"`
}

type chatUsage struct {
	Prompt        int          `json:"prompt_tokens"`
	Completion    int          `json:"completion_tokens"`
	Total         int          `json:"total_tokens"`
	PromptDetails tokenDetails `json:"prompt_tokens_details"`

	// These services count cached tokens in fields of their own.
	DeepSeekCached    int `json:"prompt_cache_hit_tokens"`
	MistralCached     int `json:"num_cached_tokens"`
	KimiCached        int `json:"cached_tokens"`
	LiteLLMCacheWrite int `json:"cache_creation_input_tokens"`
}

// usage returns the chunk's usage, or nil. Each report is a running total.
func (c chatChunk) usage() *model.Usage {
	u := c.Usage
	if u == nil || u.Prompt+u.Completion == 0 {
		return nil
	}
	return &model.Usage{
		InputTokens: u.Prompt,
		// xAI and Gemini count reasoning only in the total.
		OutputTokens:     max(u.Completion, u.Total-u.Prompt),
		CacheReadTokens:  max(u.PromptDetails.Cached, u.DeepSeekCached, u.MistralCached, u.KimiCached, c.Timings.Cached),
		CacheWriteTokens: max(u.PromptDetails.CacheWrite, u.LiteLLMCacheWrite),
	}
}

type chatDelta struct {
	Content   deltaContent   `json:"content"`
	Refusal   string         `json:"refusal"`
	ToolCalls []callFragment `json:"tool_calls"`
	vendorFields
}

// thinking returns the delta's reasoning once, although a server may repeat it in several
// fields.
func (d chatDelta) thinking() string {
	var details strings.Builder
	for _, raw := range d.ReasoningDetails {
		var detail struct{ Text, Summary string }
		_ = json.Unmarshal(raw, &detail) // A detail of any other form has no text.
		details.WriteString(detail.Text + detail.Summary)
	}
	return cmp.Or(*cmp.Or(d.ReasoningContent, new("")), *cmp.Or(d.Reasoning, new("")), details.String(), d.Content.thinking)
}

// deltaContent is the content of a delta. It is usually a string, but Mistral may send
// a list of parts, some of which hold thinking.
type deltaContent struct{ text, thinking string }

func (c *deltaContent) UnmarshalJSON(data []byte) error {
	var parts []struct {
		Text     string       `json:"text"`
		Thinking deltaContent `json:"thinking"`
	}
	if json.Unmarshal(data, &parts) != nil {
		return json.Unmarshal(data, &c.text)
	}
	var text, thinking strings.Builder
	for _, part := range parts {
		text.WriteString(part.Text)
		thinking.WriteString(part.Thinking.text)
	}
	c.text, c.thinking = text.String(), thinking.String()
	return nil
}

type chatStream struct {
	onThinking                  transport.Listener
	watchdog                    *transport.Watchdog
	text                        *transport.Text
	calls                       callJoiner
	reasoningContent, reasoning streamedField
	details                     detailJoiner
	extra                       json.RawMessage
	begun                       bool
	refused                     bool
	finish                      string
	used                        *model.Usage
}

// streamedField is a string that arrives in pieces. It tells an empty string from
// a missing one, because DeepSeek needs even empty reasoning back.
type streamedField struct {
	sent bool
	text transport.Pieces
}

func (f *streamedField) add(piece *string) {
	if piece != nil {
		f.sent = true
		f.text.Add(*piece)
	}
}

func (f *streamedField) value() *string {
	if !f.sent {
		return nil
	}
	return new(f.text.String())
}

func newChatStream(req model.Request, watchdog *transport.Watchdog, onText func(string)) stream {
	return &chatStream{watchdog: watchdog, text: transport.NewText(req.Tools, onText), onThinking: req.OnThinking}
}

func (s *chatStream) usage() *model.Usage { return s.used }

// finished allows for servers that never send [DONE], such as Perplexity.
func (s *chatStream) finished() bool { return s.finish != "" }

func (s *chatStream) add(event ssestream.Event) (bool, error) {
	if bytes.HasPrefix(event.Data, []byte("[DONE]")) {
		if !s.begun {
			return false, transport.ErrCut
		}
		return true, nil
	}
	if event.Type == "error" {
		return false, transport.ParseFailure(event.Data)
	}
	var chunk chatChunk
	if err := bigjson.Unmarshal(event.Data, &chunk); err != nil {
		return false, fmt.Errorf("unreadable event: %w", err)
	}
	s.used = cmp.Or(chunk.usage(), s.used)
	if present(chunk.Error) {
		return false, transport.ParseFailure(event.Data)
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
	thinking := delta.thinking()
	s.watchdog.Output(thinking + delta.Content.text + delta.Refusal)
	s.onThinking.Send(thinking)
	s.text.Write(delta.Content.text + delta.Refusal)
	s.refused = s.refused || delta.Refusal != ""
	for _, fragment := range delta.ToolCalls {
		s.watchdog.Output(s.calls.add(fragment))
	}
	s.reasoningContent.add(delta.ReasoningContent)
	s.reasoning.add(delta.Reasoning)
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
	kept := chatContinuation{
		vendorFields: vendorFields{ReasoningContent: s.reasoningContent.value(), ReasoningDetails: details, ExtraContent: s.extra},
		CallExtras:   map[int]json.RawMessage{},
	}
	// OpenRouter and vLLM repeat in "reasoning" what they send in another field.
	if kept.ReasoningContent == nil && len(details) == 0 && s.reasoning.text.Len() > 0 {
		kept.Reasoning = s.reasoning.value()
	}
	var calls []model.ToolCall
	for i, call := range s.calls.calls {
		cut := reply.Stop != model.Complete && i == len(s.calls.calls)-1
		calls = append(calls, transport.NewCall(call.id, call.name, call.arguments.String(), cut))
		if call.extra != nil {
			kept.CallExtras[i] = call.extra
		}
	}
	reply.Message = s.text.Finish(calls, reply.Stop)
	if kept.ReasoningContent != nil || kept.Reasoning != nil || s.extra != nil || len(details)+len(kept.CallExtras) > 0 {
		reply.Message.Continuation, err = json.Marshal(kept)
	}
	return reply, err
}
