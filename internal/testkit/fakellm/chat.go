package fakellm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/belay/belay/model"
)

type function struct {
	Name, Description string
	Parameters        json.RawMessage
}

type functionTool struct{ Function function }

func addTools(req *Request, tools []functionTool) {
	for _, tool := range tools {
		addTool(req, tool.Function)
	}
}

func addTool(req *Request, f function) {
	req.Tools = append(req.Tools, f.Name)
	req.Tokens += len(f.Name) + len(f.Description) + len(f.Parameters)
}

// openAIErrors writes errors in the form that OpenAI's two APIs share.
type openAIErrors struct{}

func (openAIErrors) failure(status int, code, message string) object {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return object{"error": object{"message": message, "type": kind, "code": code}}
}

func (openAIErrors) overflow(tokens, window int) (code, message string) {
	if window > 0 && tokens > window {
		message = fmt.Sprintf("This model's maximum context length is %d tokens. However, your messages resulted in %d tokens.", window, tokens)
	}
	return "context_length_exceeded", message
}

type chat struct {
	openAIErrors
	opts      Options
	profile   profile
	wantUsage bool
}

type chatMessage struct {
	Role           string
	Content        *content
	Reasoning      *string `json:"reasoning_content"`
	PlainReasoning string  `json:"reasoning"`
	ToolCallID     string  `json:"tool_call_id"`
	ToolCalls      []struct {
		ID       string
		Function struct{ Name, Arguments string }
		Extra    struct {
			Google struct {
				Signature string `json:"thought_signature"`
			}
		} `json:"extra_content"`
	} `json:"tool_calls"`
}

func (d *chat) decode(req *Request, _ http.Header) error {
	var body struct {
		Model               string
		Messages            []chatMessage
		Tools               []functionTool
		Stream              bool
		MaxTokens           int `json:"max_tokens"`
		MaxCompletionTokens int `json:"max_completion_tokens"`
		StreamOptions       struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	if !body.Stream || body.Tools != nil && len(body.Tools) == 0 {
		return errors.New("stream must be true, and tools must not be an empty list")
	}
	d.wantUsage = body.StreamOptions.IncludeUsage || d.profile.alwaysReportsUsage
	req.Model, req.MaxOutputTokens = body.Model, body.MaxTokens
	if !d.profile.ignoresNewLimit {
		req.MaxOutputTokens = cmp.Or(body.MaxCompletionTokens, body.MaxTokens)
	}
	addTools(req, body.Tools)
	// Vendors check reasoning and signatures only after the last user message.
	var unsigned error
	for _, m := range body.Messages {
		if m.Content == nil && len(m.ToolCalls) == 0 {
			return fmt.Errorf("a message from the %s has no content", m.Role)
		}
		c := cmp.Or(m.Content, &content{})
		switch m.Role {
		case "system":
			req.Instructions += c.text
			continue
		case "user":
			unsigned = nil
		}
		message := Message{Role: model.Role(m.Role), Text: c.text, Media: c.media, CallID: m.ToolCallID}
		if m.Reasoning != nil || m.PlainReasoning != "" {
			message.Thinking = 1
		}
		signatureWaived := len(m.ToolCalls) > 0 && m.ToolCalls[0].Extra.Google.Signature == "skip_thought_signature_validator"
		for _, call := range m.ToolCalls {
			message.Calls = append(message.Calls, Call{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
			if d.opts.RequireReasoning && m.Reasoning == nil {
				unsigned = errors.New("reasoning_content must be passed back with tool calls")
			}
			if d.opts.RequireSignatures && !signatureWaived && call.Extra.Google.Signature != sign(call.Function.Name) {
				unsigned = errors.New("a function call is missing its thought_signature")
			}
		}
		req.Messages = append(req.Messages, message)
	}
	return unsigned
}

func (*chat) send(out *output, delta object, finish any) {
	out.data(object{"object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
}

func (d *chat) begin(out *output, reply Reply) {
	d.send(out, object{"role": "assistant", "content": nil}, nil)
	if reply.Thinking != "" || d.opts.RequireReasoning {
		for _, piece := range halves(reply.Thinking) {
			d.send(out, object{cmp.Or(d.profile.reasoningField, "reasoning_content"): piece}, nil)
		}
	}
	for _, piece := range reply.Text {
		d.send(out, object{"content": piece}, nil)
	}
}

func (d *chat) streamError(out *output, message string) {
	out.data(d.failure(http.StatusServiceUnavailable, "server_is_overloaded", message))
}

func (d *chat) end(out *output, reply Reply) {
	finish := "stop"
	for i, call := range reply.Calls {
		first := object{"index": i, "type": "function", "function": object{"name": call.Name, "arguments": ""}}
		if !call.NoID {
			first["id"] = call.ID
		}
		if d.opts.RequireSignatures {
			first["extra_content"] = object{"google": object{"thought_signature": sign(call.Name)}}
		}
		d.send(out, object{"tool_calls": []object{first}}, nil)
		for _, piece := range halves(call.Arguments) {
			d.send(out, object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}, nil)
		}
		finish = "tool_calls"
	}
	if reply.Length {
		finish = "length"
	}
	d.send(out, object{}, finish)
	if d.wantUsage && !reply.NoUsage {
		out.data(object{"choices": []object{}, "usage": d.usage(*reply.Usage)})
	}
	out.write("data: [DONE]\n\n")
}

func (d *chat) usage(u model.Usage) object {
	usage := object{"prompt_tokens": u.InputTokens, "completion_tokens": u.OutputTokens, "total_tokens": u.Total()}
	if field := d.profile.cachedField; field != "" {
		usage[field] = u.CacheReadTokens
	} else {
		usage["prompt_tokens_details"] = object{"cached_tokens": u.CacheReadTokens, "cache_write_tokens": u.CacheWriteTokens}
	}
	return usage
}
