package anthropic

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/internal/text/bigjson"
	"github.com/belay/belay/model"
)

// continuation is what this API stores in [model.Message.Continuation].
type continuation struct {
	// Prefix is the hash of the request that the thinking in Blocks answered. The
	// API refuses that thinking if anything before it has changed.
	Prefix string           `json:"prefix,omitempty"`
	Blocks []transport.Slot `json:"blocks,omitempty"`
	Paused bool             `json:"paused,omitempty"`
}

// addHistory adds messages to the request, leaving out any thinking whose prefix
// has changed, and returns the hash of the whole request. The hash covers what is
// really sent, so thinking that follows a dropped block stays valid later.
func (r *request) addHistory(messages []model.Message) (string, error) {
	hash := sha256.New()
	addToHash := func(value any) error {
		encoded, err := bigjson.Marshal(value)
		hash.Write(encoded)
		hash.Write([]byte("\n"))
		return err
	}
	sum := func() string { return hex.EncodeToString(hash.Sum(nil)) }
	if err := errors.Join(addToHash(r.Model), addToHash(r.System), addToHash(r.Tools)); err != nil {
		return "", err
	}
	var ids transport.CallIDs
	for _, m := range messages {
		role, blocks := model.User, []block(nil)
		switch m.Role {
		case model.Assistant:
			role = model.Assistant
			var err error
			if blocks, err = assistantBlocks(m, sum(), &ids); err != nil {
				return "", err
			}
		case model.Tool:
			blocks = []block{{Type: "tool_result", ToolUseID: ids.Of(m), Content: m.Text(), IsError: m.Failed}}
		default:
			blocks = userBlocks(m)
		}
		if err := addToHash(message{role, blocks}); err != nil {
			return "", err
		}
		last := len(r.Messages) - 1
		if last >= 0 && r.Messages[last].Role == role {
			r.Messages[last].Content = append(r.Messages[last].Content, blocks...)
		} else {
			r.Messages = append(r.Messages, message{role, blocks})
		}
	}
	return sum(), nil
}

func assistantBlocks(m model.Message, prefix string, ids *transport.CallIDs) ([]block, error) {
	var slots []transport.Slot
	if kept := transport.Continuation[continuation](m); kept.Prefix == prefix {
		slots = kept.Blocks
	}
	var blocks []block
	for _, item := range transport.Arrange(m, slots) {
		b := block{Type: "text", Text: item.Text}
		if call := item.Call; call != nil {
			// A reply with thinking must go back unchanged, including its IDs.
			b = block{Type: "tool_use", ID: ids.Assign(*call, slots != nil), Name: call.Name, Input: call.Arguments}
		} else if item.Opaque != nil {
			if err := json.Unmarshal(item.Opaque, &b); err != nil {
				return nil, err
			}
		}
		blocks = append(blocks, b)
	}
	return blocks, nil
}

func userBlocks(m model.Message) []block {
	var blocks []block
	for _, part := range m.Parts {
		switch part.Type {
		case model.ImagePart:
			blocks = append(blocks, block{Type: "image", Source: source{"base64", part.MediaType, part.Data}})
		case model.FilePart:
			blocks = append(blocks, block{Type: "document", Source: source{"base64", part.MediaType, part.Data}})
		default:
			blocks = append(blocks, block{Type: "text", Text: part.Text})
		}
	}
	return blocks
}
