package fakellm

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay/model"
)

type responses struct {
	openAIErrors
	model     string
	encrypted bool
	items     []object
}

func (d *responses) decode(req *Request, _ http.Header) error {
	var body struct {
		Model, Instructions string
		Input               []struct {
			Type, ID, Role, Name, Arguments string
			Content                         content
			Output                          *string
			CallID                          string `json:"call_id"`
			Encrypted                       string `json:"encrypted_content"`
		}
		Tools     []function
		Include   []string
		Store     *bool
		Stream    bool
		MaxTokens *int `json:"max_output_tokens"`
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	if !body.Stream || body.Store == nil || *body.Store {
		return errors.New("stream must be true and store false")
	}
	if body.MaxTokens != nil {
		req.MaxOutputTokens = *body.MaxTokens
		if req.MaxOutputTokens < 16 {
			return errors.New("max_output_tokens must be at least 16")
		}
	}
	d.model, d.encrypted = body.Model, slices.Contains(body.Include, "reasoning.encrypted_content")
	req.Model, req.Instructions = body.Model, body.Instructions
	for _, tool := range body.Tools {
		addTool(req, tool)
	}
	// Consecutive items from the assistant form one message.
	assistant := func() *Message {
		if n := len(req.Messages); n == 0 || req.Messages[n-1].Role != model.Assistant {
			req.Messages = append(req.Messages, Message{Role: model.Assistant})
		}
		return &req.Messages[len(req.Messages)-1]
	}
	for i, item := range body.Input {
		switch {
		case item.Type == "reasoning":
			if item.Encrypted != sign(d.model, item.ID) {
				return fmt.Errorf("the encrypted content of item %s could not be verified", item.ID)
			}
			if i+1 == len(body.Input) || body.Input[i+1].Role == "user" {
				return fmt.Errorf("item %s of type reasoning was provided without its required following item", item.ID)
			}
			assistant().Thinking++
		case item.Type == "function_call":
			m := assistant()
			m.Calls = append(m.Calls, Call{ID: item.CallID, Name: item.Name, Arguments: item.Arguments})
		case item.Type == "function_call_output":
			if item.Output == nil {
				return fmt.Errorf("input[%d] lacks output", i)
			}
			req.Messages = append(req.Messages, Message{Role: model.Tool, CallID: item.CallID, Text: *item.Output})
		case item.Role == "assistant":
			assistant().Text += item.Content.text
		default:
			req.Messages = append(req.Messages, Message{Role: model.Role(item.Role), Text: item.Content.text, Media: item.Content.media})
		}
	}
	return nil
}

func (d *responses) done(out *output, item object) {
	out.event("response.output_item.done", object{"output_index": len(d.items), "item": item})
	d.items = append(d.items, item)
}

func (d *responses) think(out *output, thinking string) {
	if thinking == "" {
		return
	}
	id := "rs_" + sign(thinking)
	item := object{"type": "reasoning", "id": id, "summary": []object{{"type": "summary_text", "text": thinking}}, "encrypted_content": "partial"}
	out.event("response.output_item.added", object{"output_index": len(d.items), "item": item})
	out.event("response.reasoning_summary_text.delta", object{"output_index": len(d.items), "item_id": id, "summary_index": 0, "delta": thinking})
	item["encrypted_content"] = sign(d.model, id)
	if !d.encrypted {
		delete(item, "encrypted_content")
	}
	d.done(out, item)
}

func (d *responses) begin(out *output, reply Reply) {
	out.event("response.created", object{"response": object{"status": "in_progress", "error": nil, "usage": nil}})
	d.think(out, reply.Thinking)
	for _, piece := range reply.Text {
		out.event("response.output_text.delta", object{"output_index": len(d.items), "delta": piece})
	}
}

func (*responses) streamError(out *output, message string) {
	out.event("error", object{"code": "server_error", "message": message})
}

func (d *responses) end(out *output, reply Reply) {
	if len(reply.Text) > 0 {
		phase := "final_answer"
		if len(reply.Calls) > 0 {
			phase = "commentary"
		}
		d.done(out, object{
			"type": "message", "role": "assistant", "status": "completed", "phase": phase,
			"content": []object{{"type": "output_text", "text": strings.Join(reply.Text, "")}},
		})
	}
	for i, call := range reply.Calls {
		d.think(out, call.Thinking)
		for _, piece := range halves(call.Arguments) {
			out.event("response.function_call_arguments.delta", object{"output_index": len(d.items), "delta": piece})
		}
		status := "completed"
		if reply.Length && i == len(reply.Calls)-1 {
			status = "incomplete"
		}
		d.done(out, object{"type": "function_call", "id": "fc_" + call.ID, "call_id": call.ID, "name": call.Name, "arguments": call.Arguments, "status": status})
	}
	status, response := "completed", object{"output": d.items}
	if reply.Length {
		status, response["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	}
	if !reply.NoUsage {
		u := reply.Usage
		response["usage"] = object{
			"input_tokens": u.InputTokens, "output_tokens": u.OutputTokens,
			"input_tokens_details": object{"cached_tokens": u.CacheReadTokens, "cache_write_tokens": u.CacheWriteTokens},
		}
	}
	response["status"] = status
	out.event("response."+status, object{"response": response})
}
