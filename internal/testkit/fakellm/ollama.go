package fakellm

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/belay/belay/model"
)

func (s *Server) ollamaTags(w http.ResponseWriter, _ *http.Request) {
	names := s.opts.Models
	if names == nil {
		names = []string{"fake"}
	}
	models := []object{}
	for _, name := range names {
		models = append(models, object{"name": name, "model": name})
	}
	writeJSON(w, http.StatusOK, object{"models": models})
}

func (s *Server) ollamaShow(w http.ResponseWriter, r *http.Request) {
	var body struct{ Model string }
	if json.NewDecoder(r.Body).Decode(&body) != nil || !s.has(body.Model) {
		writeJSON(w, http.StatusNotFound, object{"error": fmt.Sprintf("model '%s' not found", body.Model)})
		return
	}
	writeJSON(w, http.StatusOK, object{
		"capabilities": s.opts.OllamaCapabilities,
		"model_info":   object{"general.architecture": "llama", "llama.context_length": claimedWindow},
	})
}

type ollamaChat struct {
	opts   Options
	model  string
	numCtx int
}

func (d *ollamaChat) decode(req *Request, _ http.Header) error {
	var body struct {
		Model    string
		Messages []struct {
			Role, Content, Thinking string
			Images                  [][]byte
			ToolCallID              string `json:"tool_call_id"`
			ToolName                string `json:"tool_name"`
			ToolCalls               []struct {
				ID       string
				Function struct {
					Name      string
					Arguments json.RawMessage
				}
			} `json:"tool_calls"`
		}
		Tools           []functionTool
		Think           any
		Truncate, Shift *bool
		Options         struct {
			NumCtx     int `json:"num_ctx"`
			NumPredict int `json:"num_predict"`
		}
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	d.model, d.numCtx = body.Model, body.Options.NumCtx
	req.Model, req.MaxOutputTokens = body.Model, body.Options.NumPredict
	addTools(req, body.Tools)
	for _, m := range body.Messages {
		if m.Role == "system" {
			req.Instructions += m.Content
			continue
		}
		if m.Role == "tool" && m.ToolName == "" {
			return errors.New("a tool's message lacks tool_name")
		}
		message := Message{Role: model.Role(m.Role), Text: m.Content, Media: len(m.Images), Thinking: min(len(m.Thinking), 1), CallID: m.ToolCallID}
		for _, call := range m.ToolCalls {
			message.Calls = append(message.Calls, Call{ID: call.ID, Name: call.Function.Name, Arguments: string(call.Function.Arguments)})
		}
		req.Messages = append(req.Messages, message)
	}
	switch {
	case body.Think != nil && body.Think != false && !slices.Contains(d.opts.OllamaCapabilities, "thinking"):
		return fmt.Errorf("%q does not support thinking", body.Model)
	case len(body.Tools) > 0 && !slices.Contains(d.opts.OllamaCapabilities, "tools"):
		return fmt.Errorf("%s does not support tools", body.Model)
	case d.numCtx == 0 || body.Truncate == nil || *body.Truncate || body.Shift == nil || *body.Shift:
		return errors.New("without num_ctx, or with truncate or shift on, Ollama would drop input silently")
	}
	return nil
}

func (*ollamaChat) failure(_ int, _, message string) object { return object{"error": message} }

func (d *ollamaChat) overflow(tokens, window int) (code, message string) {
	if tokens > d.numCtx || window > 0 && tokens > window {
		message = "the input length exceeds the context length"
	}
	return "", message
}

func (d *ollamaChat) send(out *output, field string, value any) {
	message := object{"role": "assistant", "content": ""}
	message[field] = value
	out.line(object{"model": d.model, "message": message, "done": false})
}

func (d *ollamaChat) begin(out *output, reply Reply) {
	if reply.Thinking != "" {
		d.send(out, "thinking", reply.Thinking)
	}
	for _, piece := range reply.Text {
		d.send(out, "content", piece)
	}
}

func (*ollamaChat) streamError(out *output, message string) { out.line(object{"error": message}) }

func (d *ollamaChat) end(out *output, reply Reply) {
	for i, call := range reply.Calls {
		sent := object{"function": object{"index": i, "name": call.Name, "arguments": json.RawMessage(call.Arguments)}}
		if !call.NoID {
			sent["id"] = call.ID
		}
		d.send(out, "tool_calls", []object{sent})
	}
	last := object{"model": d.model, "message": object{"role": "assistant", "content": ""}, "done": true, "done_reason": "stop"}
	if reply.Length {
		last["done_reason"] = "length"
	}
	if !reply.NoUsage {
		last["prompt_eval_count"], last["eval_count"] = reply.Usage.InputTokens, reply.Usage.OutputTokens
	}
	out.line(last)
}
