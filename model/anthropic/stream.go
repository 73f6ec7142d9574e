package anthropic

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/internal/text/bigjson"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/model"
)

const maxReasonBytes = 400

type event struct {
	Type    string `json:"type"`
	Index   int    `json:"index"`
	Message struct {
		Usage *usage `json:"usage"`
	} `json:"message"`
	Block block `json:"content_block"`
	Delta struct {
		Text        string      `json:"text"`
		Thinking    string      `json:"thinking"`
		JSON        string      `json:"partial_json"`
		Signature   string      `json:"signature"`
		StopReason  string      `json:"stop_reason"`
		StopDetails stopDetails `json:"stop_details"`
	} `json:"delta"`
	Usage *usage `json:"usage"`
}

// stopDetails says why the model refused to answer.
type stopDetails struct {
	Category    string `json:"category"`
	Explanation string `json:"explanation"`
}

type usage struct {
	Input      int `json:"input_tokens"`
	Output     int `json:"output_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
}

type streamedBlock struct {
	block
	// body collects the block's text, thinking or arguments.
	body transport.Pieces
}

type stream struct {
	tools      []model.ToolSpec
	onText     transport.Listener
	onThinking transport.Listener
	watchdog   *transport.Watchdog
	blocks     []*streamedBlock
	byIndex    map[int]*streamedBlock
	used       usage
	stop       string
	details    stopDetails
}

// add takes the next event, and reports whether it ends the reply.
func (s *stream) add(data []byte) (done bool, err error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return false, nil
	}
	// Counts are cumulative, and an event leaves out those that did not change.
	e := event{Usage: &s.used}
	e.Message.Usage = &s.used
	if err := bigjson.Unmarshal(data, &e); err != nil {
		return false, fmt.Errorf("unreadable event: %w", err)
	}
	switch e.Type {
	case "error":
		return false, transport.ParseFailure(data)
	case "content_block_start":
		b := &streamedBlock{block: e.Block}
		s.blocks, s.byIndex[e.Index] = append(s.blocks, b), b
		// The server may leave thinking out, and holds each argument back until it is whole.
		s.watchdog.SetHidden(b.isThinking() || b.Type == "tool_use")
		s.watchdog.Output(b.Name)
		s.write(b, b.Text+*cmp.Or(b.Thinking, new("")))
	case "content_block_delta":
		b := s.byIndex[e.Index]
		if b == nil {
			return false, fmt.Errorf("content for block %d, which never started", e.Index)
		}
		b.Signature += e.Delta.Signature
		s.write(b, e.Delta.Text+e.Delta.Thinking+e.Delta.JSON)
	case "content_block_stop":
		s.watchdog.SetHidden(false)
	case "message_delta":
		s.stop = cmp.Or(e.Delta.StopReason, s.stop)
		s.details = cmp.Or(e.Delta.StopDetails, s.details)
	}
	return e.Type == "message_stop", nil
}

func (s *stream) write(b *streamedBlock, piece string) {
	s.watchdog.Output(piece)
	b.body.Add(piece)
	switch b.Type {
	case "text":
		s.onText.Send(piece)
	case "thinking":
		s.onThinking.Send(piece)
	}
}

func (s *stream) usage() *model.Usage {
	u := s.used
	if u == (usage{}) {
		return nil
	}
	return &model.Usage{
		InputTokens: u.Input + u.CacheRead + u.CacheWrite, OutputTokens: u.Output,
		CacheReadTokens: u.CacheRead, CacheWriteTokens: u.CacheWrite,
	}
}

var stopReasons = map[string]model.StopReason{
	"max_tokens":                    model.Length,
	"model_context_window_exceeded": model.Length,
	"pause_turn":                    model.Paused,
	"refusal":                       model.Refused,
}

// reply returns the finished reply. prefix is the hash of the request.
func (s *stream) reply(prefix string) (reply model.Reply, err error) {
	reply = model.Reply{Stop: cmp.Or(stopReasons[s.stop], model.Complete), Usage: s.usage()}
	if reply.Stop == model.Refused && s.details != (stopDetails{}) {
		reason := strings.Trim(s.details.Category+": "+s.details.Explanation, ": ")
		reply.Warnings = []string{"the reason for the model's refusal is " + clip.Line(reason, maxReasonBytes)}
	}
	kept := continuation{Paused: reply.Stop == model.Paused}
	var (
		text  transport.Pieces
		calls []model.ToolCall
		slots []transport.Slot
	)
	for i, b := range s.blocks {
		body := b.body.String()
		switch {
		case b.Type == "text":
			text.Add(body)
			slots = append(slots, transport.Slot{TextBytes: len(body)})
		case b.Type == "tool_use":
			cut := i == len(s.blocks)-1 && (reply.Stop == model.Length || reply.Stop == model.Refused)
			if !cut {
				body = cmp.Or(body, string(b.Input))
			}
			calls = append(calls, transport.NewCall(b.ID, b.Name, body, cut))
			slots = append(slots, transport.Slot{Call: true})
		case b.isThinking() && b.Signature+b.Data != "": // Thinking that was cut off has no signature.
			if b.Type == "thinking" {
				b.Thinking = &body
			}
			opaque, err := json.Marshal(b.block)
			if err != nil {
				return model.Reply{Usage: reply.Usage}, err
			}
			slots, kept.Prefix = append(slots, transport.Slot{Opaque: opaque}), prefix
		}
	}
	if len(calls) == 0 {
		calls, _ = transport.WrittenCalls(text.String(), s.tools, reply.Stop)
	}
	reply.Message = model.NewMessage(model.Assistant, text.String())
	reply.Message.Calls = calls
	if kept.Prefix != "" {
		kept.Blocks = slots
	}
	if kept.Prefix != "" || kept.Paused {
		reply.Message.Continuation, err = json.Marshal(kept)
	}
	return reply, err
}
