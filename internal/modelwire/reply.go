package modelwire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/model"
)

// NewCall returns a tool call, which is Malformed unless its arguments are one
// whole JSON object. cut says that a limit ended the reply during this call.
func NewCall(providerID, name, arguments string, cut bool) model.ToolCall {
	call := model.ToolCall{ProviderID: providerID, Name: name, Arguments: json.RawMessage("{}")}
	arguments = strings.TrimSpace(arguments)
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(arguments))
	switch {
	case name == "":
		call.Malformed = "the call names no tool"
	case err == nil && arguments[0] == '{':
		call.Arguments = compact.Bytes()
	case cut:
		call.Malformed = "the arguments were cut off by the limit on output tokens"
	case arguments == "" || arguments == "null":
	case err == nil:
		call.Malformed = "the arguments are not a JSON object"
	case errors.Is(json.NewDecoder(strings.NewReader(arguments)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF):
		call.Malformed = "the arguments were cut off before their end"
	default:
		call.Malformed = "the arguments are not valid JSON: " + err.Error()
	}
	return call
}

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
)

type textState int

const (
	undecided textState = iota // nothing yet but white space or the start of a tag
	thinking
	answering
	holding // the answer may turn out to be a tool call
)

// Text gathers the content of a model that may write more than its answer
// there: reasoning in a leading <think> element, or a tool call as plain JSON.
// What it passes on adds up to exactly the answer.
type Text struct {
	tools  []model.ToolSpec
	onText func(string)

	state    textState
	thought  bool
	space    strings.Builder
	pending  string
	answer   strings.Builder
	reported int
}

// NewText returns a Text for the reply to a request that offered tools.
func NewText(tools []model.ToolSpec, onText func(string)) *Text {
	return &Text{tools: tools, onText: onText}
}

// Write adds the next piece of content.
func (t *Text) Write(piece string) {
	piece, t.pending = t.pending+piece, ""
	for piece != "" {
		switch t.state {
		case undecided:
			piece = t.decide(piece)
		case thinking:
			_, after, closed := strings.Cut(piece, thinkClose)
			if !closed {
				t.pending = piece[max(len(piece)-len(thinkClose), 0):]
				return
			}
			piece, t.state = after, undecided
		default:
			t.answer.WriteString(piece)
			piece = ""
		}
	}
	if t.state == answering {
		t.report()
	}
}

// decide looks at how the content starts, and returns what is left to read.
func (t *Text) decide(piece string) string {
	rest := strings.TrimLeftFunc(piece, unicode.IsSpace)
	if !t.thought {
		t.space.WriteString(piece[:len(piece)-len(rest)])
	}
	if after, ok := strings.CutPrefix(rest, thinkOpen); ok {
		t.state, t.thought = thinking, true
		t.space.Reset()
		return after
	}
	if strings.HasPrefix(thinkOpen, rest) {
		t.pending = rest
		return ""
	}
	t.state = answering
	if rest[0] == '{' && len(t.tools) > 0 {
		t.state = holding
	}
	return t.space.String() + rest
}

func (t *Text) report() {
	if fresh := t.answer.String()[t.reported:]; fresh != "" && t.onText != nil {
		t.onText(fresh)
	}
	t.reported = t.answer.Len()
}

// Finish returns the message, given the calls that came in their proper place.
func (t *Text) Finish(calls []model.ToolCall, stop model.StopReason) model.Message {
	if t.state == holding && len(calls) == 0 && stop == model.Complete {
		if call, ok := writtenCall(t.answer.String(), t.tools); ok {
			return model.Message{Role: model.Assistant, Calls: []model.ToolCall{call}}
		}
	}
	if t.state == undecided {
		t.answer.WriteString(t.space.String() + t.pending)
	}
	t.report()
	message := model.NewMessage(model.Assistant, t.answer.String())
	message.Calls = calls
	return message
}

// writtenCall recognises a text that is a call to an offered tool and nothing
// else. With prose or a code fence around it, it could be an example.
func writtenCall(text string, tools []model.ToolSpec) (model.ToolCall, bool) {
	var written struct {
		Type       string          `json:"type"`
		Name       string          `json:"name"`
		Arguments  json.RawMessage `json:"arguments"`
		Parameters json.RawMessage `json:"parameters"`
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&written) != nil || !Blank(text[decoder.InputOffset():]) || (written.Arguments == nil) == (written.Parameters == nil) {
		return model.ToolCall{}, false
	}
	call := NewCall("", written.Name, string(written.Arguments)+string(written.Parameters), false)
	offered := slices.ContainsFunc(tools, func(tool model.ToolSpec) bool { return tool.Name == written.Name })
	return call, offered && call.Malformed == ""
}
