package transport

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/model"
)

const (
	pdf          = "application/pdf"
	maxNameBytes = 64
)

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// Normalize returns a copy of a conversation in the form that every API accepts:
//   - It starts with a user message, and ends with a user or tool message.
//   - No message is empty, and no text part is blank.
//   - Consecutive assistant messages have a user message between them, unless
//     resumes (which may be nil) says that the first one is unfinished.
//   - Every call has a valid tool name, even if the model made up an invalid one.
//   - Text files become text parts, so every remaining file is a PDF.
//
// Appending to a conversation only appends to its normal form. Prompt caches and
// signed thinking depend on that.
func Normalize(messages []model.Message, resumes func(model.Message) bool) ([]model.Message, error) {
	var out []model.Message
	prompt := func() {
		n := len(out)
		if n == 0 || out[n-1].Role == model.Assistant && (resumes == nil || !resumes(out[n-1])) {
			out = append(out, model.NewMessage(model.User, "Continue."))
		}
	}
	for _, m := range messages {
		var err error
		if m.Parts, err = normalParts(m.Parts); err != nil {
			return nil, err
		}
		m.Calls = normalCalls(m.Calls)
		switch {
		case m.Role == model.Tool && len(m.Parts) == 0:
			m.Parts = []model.Part{{Type: model.TextPart, Text: "(no output)"}}
		case len(m.Parts)+len(m.Calls) == 0:
			continue
		case m.Role == model.Assistant:
			prompt()
		}
		out = append(out, m)
	}
	prompt()
	return out, nil
}

// JoinUsers joins consecutive user messages into one, because many chat templates
// need the roles to alternate. It can lengthen the message that ended the previous
// request, so it does not suit a cache that matches only whole messages.
func JoinUsers(messages []model.Message) []model.Message {
	var out []model.Message
	for _, m := range messages {
		last := len(out) - 1
		if m.Role == model.User && last >= 0 && out[last].Role == model.User {
			out[last].Parts = slices.Concat(out[last].Parts, m.Parts)
		} else {
			out = append(out, m)
		}
	}
	return out
}

func normalParts(parts []model.Part) ([]model.Part, error) {
	var out []model.Part
	for _, part := range parts {
		switch {
		case part.Type == model.TextPart && Blank(part.Text):
			continue
		case part.Type == model.FilePart && part.MediaType != pdf:
			if !utf8.Valid(part.Data) {
				return nil, Rejected("file %q (%s) cannot be sent to a model: attach UTF-8 text, a PDF or an image", part.Name, part.MediaType)
			}
			part = model.Part{Type: model.TextPart, Text: fmt.Sprintf("File %q:\n%s", part.Name, part.Data)}
		}
		out = append(out, part)
	}
	return out, nil
}

func normalCalls(calls []model.ToolCall) []model.ToolCall {
	var out []model.ToolCall
	for _, call := range calls {
		call.Name = cmp.Or(clip.Head(notInName.ReplaceAllString(call.Name, "_"), maxNameBytes), "unnamed")
		if len(call.Arguments) == 0 {
			call.Arguments = json.RawMessage("{}")
		}
		out = append(out, call)
	}
	return out
}

// Blank reports whether s holds nothing but white space.
func Blank(s string) bool { return strings.TrimSpace(s) == "" }

// DataURL returns an image or a file as a data: URL.
func DataURL(part model.Part) string {
	return "data:" + part.MediaType + ";base64," + base64.StdEncoding.EncodeToString(part.Data)
}

// InConversation reports whether a request belongs to a series in which each
// request extends the one before. Only then is it worth paying to cache it.
func InConversation(req model.Request) bool {
	return req.CacheKey != "" || req.Purpose != model.ForSummary && req.Purpose != model.ForControl
}

// CallIDs chooses the IDs that calls have on the wire in one request.
type CallIDs struct {
	byCall map[string]string
	used   map[string]bool
}

// Assign returns the ID to send for a call. That is Belay's own ID, unless
// preferProviders is set and the provider's ID is unique so far.
func (c *CallIDs) Assign(call model.ToolCall, preferProviders bool) string {
	if c.used == nil {
		c.byCall, c.used = map[string]string{}, map[string]bool{}
	}
	id := call.ID
	if preferProviders && call.ProviderID != "" && !c.used[call.ProviderID] {
		id = call.ProviderID
	}
	c.byCall[call.ID], c.used[id] = id, true
	return id
}

// Of returns the ID that was assigned to the call that a tool message answers.
func (c *CallIDs) Of(result model.Message) string { return c.byCall[result.CallID] }

// Slot records the place of one item in a reply. An opaque item, such as signed
// thinking, must be sent back in its original place among the text and the calls.
// Those are already in the message, so a slot holds only their size and order.
type Slot struct {
	Opaque    json.RawMessage `json:"opaque,omitempty"`
	TextBytes int             `json:"text_bytes,omitempty"`
	Phase     string          `json:"phase,omitempty"`
	Call      bool            `json:"call,omitempty"`
}

// Item is one piece of an assistant message: an opaque item, a call or some text.
type Item struct {
	Opaque      json.RawMessage
	Call        *model.ToolCall
	Text, Phase string
}

// Arrange lays out an assistant message in the order of slots, which may be empty.
// If the slots and the message disagree, the message's text and calls are used.
// Opaque items at the very end are left out, because the APIs refuse them.
func Arrange(m model.Message, slots []Slot) []Item {
	text, calls := m.Text(), m.Calls
	recorded := 0
	for _, slot := range slots {
		recorded += slot.TextBytes
	}
	var items []Item
	addText := func(n int, phase string) {
		if n < 0 || n > len(text) || n < len(text) && !utf8.RuneStart(text[n]) {
			n = len(text)
		}
		if !Blank(text[:n]) {
			items = append(items, Item{Text: text[:n], Phase: phase})
		}
		text = text[n:]
	}
	intact := recorded == len(text)
	for _, slot := range slots {
		switch {
		case slot.Opaque != nil:
			items = append(items, Item{Opaque: slot.Opaque})
		case slot.Call && len(calls) > 0:
			if !intact {
				addText(len(text), "")
			}
			items, calls = append(items, Item{Call: &calls[0]}), calls[1:]
		case intact:
			addText(slot.TextBytes, slot.Phase)
		default:
			addText(len(text), slot.Phase)
		}
	}
	addText(len(text), "")
	for i := range calls {
		items = append(items, Item{Call: &calls[i]})
	}
	for len(items) > 0 && items[len(items)-1].Opaque != nil {
		items = items[:len(items)-1]
	}
	return items
}

// Continuation decodes what an adapter stored with a message. It returns the zero
// value if that is unreadable, because a request is still valid without it.
func Continuation[T any](m model.Message) T {
	var value, none T
	if json.Unmarshal(m.Continuation, &value) != nil {
		return none
	}
	return value
}
