package model

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Role says who wrote a [Message]. The system prompt is not a message. It is in
// [Request.Instructions].
type Role string

// The roles of a conversation.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Message is one entry of a conversation.
type Message struct {
	Role Role `json:"role"`
	// Parts may be empty, as when an assistant only calls tools or a tool has no
	// output. In a request, only user messages hold images and files.
	Parts []Part `json:"parts,omitempty"`

	// Calls are the tools that an assistant asked for.
	Calls []ToolCall `json:"calls,omitempty"`
	// Continuation is data that the provider needs back with an assistant message,
	// such as signed thinking. Only the adapter that made it can read it. Belay
	// stores it unchanged, and sends it only to the model and role that produced it.
	Continuation json.RawMessage `json:"continuation,omitempty"`

	// CallID is the [ToolCall.ID] that a tool message answers.
	CallID string `json:"call_id,omitempty"`
	// Failed marks a tool message that reports an error.
	Failed bool `json:"failed,omitempty"`
}

// NewMessage returns a message that holds only text.
func NewMessage(role Role, text string) Message {
	if text == "" {
		return Message{Role: role}
	}
	return Message{Role: role, Parts: []Part{{Type: TextPart, Text: text}}}
}

// Text returns the message's text parts, joined by line breaks.
func (m Message) Text() string {
	var texts []string
	for _, part := range m.Parts {
		if part.Type == TextPart {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// PartType is the kind of a [Part].
type PartType string

// The kinds of part.
const (
	TextPart  PartType = "text"
	ImagePart PartType = "image"
	FilePart  PartType = "file"
)

// Part is a piece of text, an image or a file.
type Part struct {
	Type PartType `json:"type"`
	Text string   `json:"text,omitempty"`

	// Artifact is the ID of an image's or a file's stored content.
	Artifact  string `json:"artifact,omitempty"`
	MediaType string `json:"media_type,omitempty"`
	Name      string `json:"name,omitempty"`
	// Data is the artifact's content. It is loaded for one request and never stored.
	Data []byte `json:"-"`
}

// ToolCall is a model's request to run a tool.
type ToolCall struct {
	// ID is the ID that Belay gives the call. It has nine letters and digits, and
	// is unique in the conversation. Providers leave it empty in a reply.
	ID string `json:"id,omitempty"`
	// ProviderID is the provider's ID for the call. It may be missing or repeated.
	ProviderID string `json:"provider_id,omitempty"`
	Name       string `json:"name"`
	// Arguments is always a JSON object. It is "{}" if the call is Malformed.
	Arguments json.RawMessage `json:"arguments"`
	// Malformed says why the arguments could not be read, for instance that
	// they were cut off. Such a call never runs.
	Malformed string `json:"malformed,omitempty"`
}

// CheckPairs returns an error unless each tool call is answered, in order, by the
// messages that directly follow it. Providers refuse any other conversation.
func CheckPairs(messages []Message) error {
	var open []ToolCall
	for i, m := range messages {
		switch {
		case m.Role != Tool && len(open) == 0:
			open = m.Calls
		case m.Role != Tool:
			return fmt.Errorf("message %d comes between the call to %s and its result", i, open[0].Name)
		case len(open) == 0 || open[0].ID != m.CallID:
			return fmt.Errorf("message %d answers call %q, which is not the next open call", i, m.CallID)
		default:
			open = open[1:]
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("the call to %s has no result", open[0].Name)
	}
	return nil
}
