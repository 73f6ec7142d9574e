package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/internal/text/bigjson"
	"github.com/belay/belay/model"
)

type responsesEvent struct {
	Type     string          `json:"type"`
	Delta    deltaContent    `json:"delta"`
	Item     json.RawMessage `json:"item"`
	Error    json.RawMessage `json:"error"`
	Response struct {
		Output            []json.RawMessage `json:"output"`
		Error             json.RawMessage   `json:"error"`
		IncompleteDetails struct {
			Reason string `json:"reason"`
		} `json:"incomplete_details"`
		Usage *struct {
			Input        int          `json:"input_tokens"`
			Output       int          `json:"output_tokens"`
			InputDetails tokenDetails `json:"input_tokens_details"`
		} `json:"usage"`
	} `json:"response"`
}

type outputItem struct {
	Type      string     `json:"type"`
	Status    string     `json:"status"`
	Phase     string     `json:"phase"`
	CallID    string     `json:"call_id"`
	Name      string     `json:"name"`
	Arguments string     `json:"arguments"`
	Encrypted string     `json:"encrypted_content"`
	Content   []itemPart `json:"content"`
	// Summary is what the server shows of a reasoning item.
	Summary []itemPart `json:"summary"`
}

type itemPart struct {
	Text    string `json:"text"`
	Refusal string `json:"refusal"`
}

// text returns all that the model wrote in the item.
func (item outputItem) text() string {
	var text strings.Builder
	for _, part := range slices.Concat(item.Summary, item.Content) {
		text.WriteString(part.Text + part.Refusal)
	}
	return text.String() + item.Name + item.Arguments
}

type responsesStream struct {
	tools      []model.ToolSpec
	onText     transport.Listener
	onThinking transport.Listener
	watchdog   *transport.Watchdog
	// itemStreamed is set if the current item has had a delta.
	itemStreamed bool
	text         transport.Pieces
	// placed counts the bytes of text that belong to finished items.
	placed int
	items  int
	calls  []model.ToolCall
	slots  []transport.Slot
	// replay is set if the reply holds reasoning or a phase, which later requests
	// must send back.
	replay bool
	stop   model.StopReason
	used   *model.Usage
}

func newResponsesStream(req model.Request, watchdog *transport.Watchdog, onText func(string)) stream {
	return &responsesStream{tools: req.Tools, onText: onText, onThinking: req.OnThinking, watchdog: watchdog, stop: model.Complete}
}

func (s *responsesStream) usage() *model.Usage { return s.used }

// finished is always false, because this API has no end but its final event.
func (*responsesStream) finished() bool { return false }

func (s *responsesStream) add(raw ssestream.Event) (bool, error) {
	var event responsesEvent
	if err := bigjson.Unmarshal(raw.Data, &event); err != nil {
		return false, fmt.Errorf("unreadable event: %w", err)
	}
	if u := event.Response.Usage; u != nil && u.Input+u.Output > 0 {
		s.used = &model.Usage{
			InputTokens: u.Input, OutputTokens: u.Output,
			CacheReadTokens: u.InputDetails.Cached, CacheWriteTokens: u.InputDetails.CacheWrite,
		}
	}
	if present(event.Error) {
		event.Type = "error"
	}
	if event.Delta.text != "" {
		s.itemStreamed = true
		s.watchdog.Output(event.Delta.text)
	}
	switch cmp.Or(event.Type, raw.Type) {
	case "error":
		return false, transport.ParseFailure(raw.Data)
	case "response.failed":
		return false, transport.ParseFailure(event.Response.Error)
	case "response.output_text.delta", "response.refusal.delta":
		s.write(event.Delta.text)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		s.onThinking.Send(event.Delta.text)
	case "response.output_item.added":
		var item outputItem
		s.watchdog.SetHidden(json.Unmarshal(event.Item, &item) == nil && item.Type == "reasoning")
	case "response.output_item.done":
		// Encrypted reasoning is complete only in this event, and not when the item is added.
		return false, s.addItem(event.Item)
	case "response.incomplete":
		s.stop = model.Length
		if event.Response.IncompleteDetails.Reason == "content_filter" {
			s.stop = model.Refused
		}
		fallthrough
	case "response.completed":
		// An item that had no event of its own is still in the final list.
		output := event.Response.Output
		for _, item := range output[min(s.items, len(output)):] {
			if err := s.addItem(item); err != nil {
				return false, err
			}
		}
		return true, nil
	}
	return false, nil
}

func (s *responsesStream) write(piece string) {
	s.text.Add(piece)
	s.onText.Send(piece)
}

func (s *responsesStream) addItem(raw json.RawMessage) error {
	var item outputItem
	if err := bigjson.Unmarshal(raw, &item); err != nil {
		return fmt.Errorf("unreadable item: %w", err)
	}
	s.items++
	s.watchdog.SetHidden(false)
	if !s.itemStreamed {
		s.watchdog.Output(item.text())
	}
	s.itemStreamed = false
	switch item.Type {
	case "reasoning":
		// An item without content refers to stored state, and storage is turned off.
		if item.Encrypted != "" {
			s.slots, s.replay = append(s.slots, transport.Slot{Opaque: raw}), true
		}
	case "function_call":
		s.calls = append(s.calls, transport.NewCall(item.CallID, item.Name, item.Arguments, item.Status == "incomplete"))
		s.slots = append(s.slots, transport.Slot{Call: true})
	case "message":
		streamed := s.text.Len() > s.placed
		for _, part := range item.Content {
			if !streamed {
				s.write(part.Text + part.Refusal)
			}
			if part.Refusal != "" {
				s.stop = model.Refused
			}
		}
		s.slots = append(s.slots, transport.Slot{TextBytes: s.text.Len() - s.placed, Phase: item.Phase})
		s.placed, s.replay = s.text.Len(), s.replay || item.Phase != ""
	}
	return nil
}

func (s *responsesStream) reply() (reply model.Reply, err error) {
	reply = model.Reply{Message: model.NewMessage(model.Assistant, s.text.String()), Stop: s.stop, Usage: s.used}
	reply.Message.Calls = s.calls
	if len(s.calls) == 0 {
		reply.Message.Calls, _ = transport.WrittenCalls(s.text.String(), s.tools, s.stop)
	}
	if s.replay {
		reply.Message.Continuation, err = json.Marshal(responsesContinuation{s.slots})
	}
	return reply, err
}
