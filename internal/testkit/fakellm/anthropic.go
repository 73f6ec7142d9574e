package fakellm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/belay/belay/model"
)

const maxBreakpoints = 4

func (s *Server) anthropicModel(w http.ResponseWriter, r *http.Request) {
	yes := object{"supported": true}
	switch name := r.PathValue("name"); {
	case !authorised(Anthropic, r.Header):
		writeJSON(w, http.StatusUnauthorized, new(messages).failure(http.StatusUnauthorized, "", "invalid x-api-key"))
	case !s.has(name):
		writeJSON(w, http.StatusNotFound, new(messages).failure(http.StatusNotFound, "", "model: "+name))
	default:
		writeJSON(w, http.StatusOK, object{
			"type": "model", "id": name, "max_input_tokens": claimedWindow, "max_tokens": 64_000,
			"capabilities": object{
				"image_input": yes, "effort": yes,
				"thinking": object{"supported": true, "types": object{"adaptive": yes, "disabled": yes}},
			},
		})
	}
}

type messages struct {
	// chain is a signature of the conversation so far. Thinking is bound to it.
	chain string
	index int
}

type contentBlock struct {
	Type, Text, Signature, Data, ID, Name, Content string
	Thinking                                       *string
	Input, Source                                  json.RawMessage
	ToolUseID                                      string `json:"tool_use_id"`
	IsError                                        bool   `json:"is_error"`
}

func (d *messages) link(parts ...string) string {
	d.chain = sign(append(parts, d.chain)...)
	return d.chain
}

func (d *messages) decode(req *Request, header http.Header) error {
	var body struct {
		Model     string
		MaxTokens int `json:"max_tokens"`
		Stream    bool
		System    []contentBlock
		Tools     []struct {
			Name, Description string
			Schema            json.RawMessage `json:"input_schema"`
		}
		ToolChoice   struct{ Type string } `json:"tool_choice"`
		Thinking     struct{ Type string }
		Temperature  *float64
		OutputConfig struct {
			Effort string
			Format struct{ Schema object }
		} `json:"output_config"`
		Messages []struct {
			Role    model.Role
			Content []contentBlock
		}
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	req.Model, req.MaxOutputTokens = body.Model, body.MaxTokens
	n := len(body.Messages)
	switch {
	case header.Get("Anthropic-Version") != "2023-06-01" || body.MaxTokens < 1 || !body.Stream:
		return errors.New("anthropic-version, max_tokens and stream are required")
	case n == 0 || body.Messages[0].Role != model.User || body.Messages[n-1].Role != model.User:
		return errors.New("the conversation must start and end with a user message")
	case bytes.Count(req.Body, []byte(`"cache_control":{"type":"ephemeral"`)) > maxBreakpoints:
		return errors.New("a maximum of 4 blocks with cache_control may be provided")
	case body.Thinking.Type == "enabled":
		return errors.New("this model supports only adaptive thinking")
	case body.Temperature != nil && body.Thinking.Type == "adaptive":
		return errors.New("`temperature` may only be set to 1 when thinking is enabled")
	case body.OutputConfig.Effort == "none" || body.OutputConfig.Effort == "minimal":
		return errors.New("output_config.effort: Input should be 'low', 'medium', 'high', 'xhigh' or 'max'")
	}
	if fault := findInSchema(body.OutputConfig.Format.Schema, anthropicFormatFault); fault != "" {
		return errors.New("output_config.format.schema: " + fault)
	}
	for _, b := range body.System {
		if strings.TrimSpace(b.Text) == "" {
			return errors.New("system: text content blocks must be non-empty")
		}
		req.Instructions += b.Text
	}
	d.link(body.Model, req.Instructions)
	for _, tool := range body.Tools {
		if !isObject(string(tool.Schema)) {
			return fmt.Errorf("tool %s lacks input_schema", tool.Name)
		}
		addTool(req, function{tool.Name, tool.Description, tool.Schema})
		d.link(tool.Name, tool.Description, string(tool.Schema))
	}
	if body.ToolChoice.Type == "none" {
		req.Tools = nil
	}
	ids := map[string]bool{}
	for i, m := range body.Messages {
		if i > 0 && m.Role == body.Messages[i-1].Role && len(m.Content) > 0 && m.Content[0].Type == "tool_result" {
			return fmt.Errorf("messages.%d: the results of one batch of calls belong in one message", i)
		}
		if err := d.addMessage(req, m.Role, m.Content, ids); err != nil {
			return fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	if len(ids) > 0 && len(body.Tools) == 0 {
		return errors.New("requests which include tool_use or tool_result blocks must define tools")
	}
	return nil
}

func anthropicFormatFault(node object) string {
	switch {
	case node["type"] == "object" && node["additionalProperties"] != false:
		return "For 'object' type, 'additionalProperties' must be explicitly set to false"
	case node["minimum"] != nil || node["maximum"] != nil || node["maxItems"] != nil || node["oneOf"] != nil:
		return "minimum, maximum, maxItems and oneOf are not supported"
	}
	return ""
}

func (d *messages) addMessage(req *Request, role model.Role, blocks []contentBlock, ids map[string]bool) error {
	if len(blocks) == 0 || strings.HasSuffix(blocks[len(blocks)-1].Type, "thinking") {
		return errors.New("content must not be empty, nor end with thinking")
	}
	m := Message{Role: role}
	var texts []string
	for _, b := range blocks {
		switch b.Type {
		case "text":
			if strings.TrimSpace(b.Text) == "" {
				return errors.New("text content blocks must contain non-whitespace text")
			}
			texts = append(texts, b.Text)
			d.link(string(role), b.Text)
		case "image", "document":
			m.Media++
			d.link(string(b.Source))
		case "thinking", "redacted_thinking":
			if b.Type == "thinking" && b.Thinking == nil || d.link(b.Type, *cmp.Or(b.Thinking, new(""))) != b.Signature+b.Data {
				return errors.New("invalid signature in thinking block: it, or what precedes it, has changed")
			}
			m.Thinking++
		case "tool_use":
			if ids[b.ID] || !toolName.MatchString(b.ID) {
				return fmt.Errorf("tool_use ids must be unique and well formed: %q", b.ID)
			}
			ids[b.ID] = true
			m.Calls = append(m.Calls, Call{ID: b.ID, Name: b.Name, Arguments: string(b.Input)})
			d.link(b.Type, b.ID)
		case "tool_result":
			if len(texts)+m.Media > 0 || b.IsError && b.Content == "" {
				return errors.New("tool_result blocks must come first, and an error must have content")
			}
			req.Messages = append(req.Messages, Message{Role: model.Tool, CallID: b.ToolUseID, Text: b.Content})
			d.link(b.ToolUseID, b.Content)
		default:
			return fmt.Errorf("unknown block type %q", b.Type)
		}
	}
	m.Text = strings.Join(texts, "\n")
	if blocks[len(blocks)-1].Type != "tool_result" {
		req.Messages = append(req.Messages, m)
	}
	return nil
}

var anthropicErrors = map[int]string{
	400: "invalid_request_error", 401: "authentication_error", 402: "billing_error", 403: "permission_error",
	404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error",
}

func (*messages) failure(status int, code, message string) object {
	failure := object{"type": cmp.Or(anthropicErrors[status], "api_error"), "message": message}
	if code != "" && status == http.StatusTooManyRequests {
		failure["details"] = object{"error_code": code}
	}
	return object{"type": "error", "error": failure}
}

func (*messages) overflow(tokens, window int) (code, message string) {
	if window > 0 && tokens > window {
		message = fmt.Sprintf("prompt is too long: %d tokens > %d maximum", tokens, window)
	}
	return "", message
}

func (d *messages) block(out *output, start object, deltas ...object) {
	out.event("content_block_start", object{"index": d.index, "content_block": start})
	for _, delta := range deltas {
		out.event("content_block_delta", object{"index": d.index, "delta": delta})
	}
	out.event("content_block_stop", object{"index": d.index})
	d.index++
}

func (d *messages) think(out *output, thinking string) {
	if thinking != "" {
		d.block(out, object{"type": "thinking", "thinking": "", "signature": ""},
			object{"type": "thinking_delta", "thinking": thinking},
			object{"type": "signature_delta", "signature": d.link("thinking", thinking)})
	}
}

func (d *messages) begin(out *output, reply Reply) {
	message := object{"role": "assistant", "content": []object{}}
	if !reply.NoUsage {
		u := reply.Usage
		message["usage"] = object{
			"input_tokens": u.InputTokens - u.CacheReadTokens - u.CacheWriteTokens, "output_tokens": 1,
			"cache_read_input_tokens": u.CacheReadTokens, "cache_creation_input_tokens": u.CacheWriteTokens,
		}
	}
	out.event("message_start", object{"message": message})
	out.event("ping", object{})
	d.think(out, reply.Thinking)
	if reply.Redacted {
		d.block(out, object{"type": "redacted_thinking", "data": d.link("redacted_thinking", "")})
	}
	if len(reply.Text) == 0 {
		return
	}
	var deltas []object
	for _, piece := range reply.Text {
		deltas = append(deltas, object{"type": "text_delta", "text": piece})
	}
	d.block(out, object{"type": "text", "text": ""}, deltas...)
	if text := strings.Join(reply.Text, ""); strings.TrimSpace(text) != "" {
		d.link(string(model.Assistant), text)
	}
}

func (d *messages) streamError(out *output, message string) {
	out.event("error", d.failure(529, "", message))
}

func (d *messages) end(out *output, reply Reply) {
	stop := "end_turn"
	for _, call := range reply.Calls {
		d.think(out, call.Thinking)
		var deltas []object
		for _, piece := range halves(call.Arguments) {
			deltas = append(deltas, object{"type": "input_json_delta", "partial_json": piece})
		}
		d.block(out, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}}, deltas...)
		d.link("tool_use", call.ID)
		stop = "tool_use"
	}
	if reply.Length {
		stop = "max_tokens"
	}
	delta := object{"delta": object{"stop_reason": stop}}
	if !reply.NoUsage {
		delta["usage"] = object{"output_tokens": reply.Usage.OutputTokens}
	}
	out.event("message_delta", delta)
	out.event("message_stop", object{})
}
