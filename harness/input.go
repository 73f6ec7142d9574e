package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/text/plainjson"
	"github.com/belay/belay/model"
)

// These constants limit what people send to a run. Text is measured in its JSON
// encoding.
const (
	MaxInputBytes    = 65_536
	MaxQuestionBytes = 32_768
	MaxChoices       = 100
	// MaxQueuedInputs is how many steering messages may be queued. The same number of
	// follow-ups may be queued as well.
	MaxQueuedInputs = 32
	// MaxArtifactBytes bounds an attachment, and a tool's stored output.
	MaxArtifactBytes = 32 << 20
)

// ValidateInput checks a message from a user, which may be a task, a steering
// message, a follow-up or a reply.
func ValidateInput(parts ...model.Part) error {
	if len(parts) == 0 {
		return errors.New("the input is empty")
	}
	for _, part := range parts {
		switch part.Type {
		case model.TextPart:
			if strings.TrimSpace(part.Text) == "" {
				return errors.New("the text is empty")
			}
			if !utf8.ValidString(part.Text) {
				return errors.New("the text is not UTF-8")
			}
			if part.Artifact != "" || part.MediaType != "" {
				return errors.New("a text part has no artifact or media type: make it an image or a file")
			}
		case model.ImagePart, model.FilePart:
			if part.Artifact == "" || part.MediaType == "" {
				return fmt.Errorf("the %s %q needs an artifact and a media type: upload it first", part.Type, part.Name)
			}
		default:
			return fmt.Errorf("unknown part type %q: use text, image or file", part.Type)
		}
	}
	if len(parts) == 1 && parts[0].Type == model.TextPart {
		return within("the text", parts[0].Text, MaxInputBytes)
	}
	return within("the input", parts, MaxInputBytes)
}

// Question is something that a run asks its user.
type Question struct {
	Text string `json:"text,omitempty"`
	// Choices, if any, are the only replies accepted.
	Choices []string `json:"choices,omitempty"`
}

// Validate reports a question that is empty or too large.
func (q Question) Validate() error {
	if strings.TrimSpace(q.Text) == "" {
		return errors.New("the question is empty")
	}
	if len(q.Choices) > MaxChoices {
		return fmt.Errorf("the question has %d choices; the limit is %d", len(q.Choices), MaxChoices)
	}
	return within("the question", q, MaxQuestionBytes)
}

// Match returns the choice that a reply names, ignoring letter case. If the question
// has no choices, it returns the reply unchanged.
func (q Question) Match(reply string) (string, error) {
	if len(q.Choices) == 0 || slices.Contains(q.Choices, reply) {
		return reply, nil
	}
	for _, choice := range q.Choices {
		if strings.EqualFold(strings.TrimSpace(reply), choice) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("the reply must be one of %q", q.Choices)
}

func within(what string, value any, limit int) error {
	encoded, err := plainjson.Marshal(value)
	if len(encoded) > limit {
		return fmt.Errorf("%s is %d bytes as JSON; the limit is %d", what, len(encoded), limit)
	}
	return err
}
