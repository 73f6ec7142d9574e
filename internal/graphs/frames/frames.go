// Package frames extracts JSON objects from a model's reply, skipping any prose or
// code fences around them. Use [Split] for a complete reply, and [Stream] for one
// that is still arriving.
package frames

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// Split returns the complete JSON objects in text. If the text ends in the middle
// of an object, rest holds that incomplete object. If a { starts something that is
// not JSON, Split returns the objects before it and an error.
func Split(text string) (frames []string, rest string, err error) {
	for {
		start := strings.IndexByte(text, '{')
		if start < 0 {
			return frames, "", nil
		}
		var frame json.RawMessage
		if err := json.NewDecoder(strings.NewReader(text[start:])).Decode(&frame); errors.Is(err, io.ErrUnexpectedEOF) {
			return frames, text[start:], nil
		} else if err != nil {
			return frames, "", err
		}
		frames, text = append(frames, string(frame)), text[start+len(frame):]
	}
}

// Stream is like [Split], for text that arrives in pieces.
type Stream struct {
	// Limit is the maximum size in bytes of an incomplete object.
	Limit int

	pending strings.Builder
	stopped bool
}

// Add appends a piece of text, and returns the objects that it completes. After
// invalid JSON, or an incomplete object that exceeds Limit, it returns no more
// objects. To get the error, call [Split] on the whole text.
func (s *Stream) Add(piece string) []string {
	if s.stopped {
		return nil
	}
	s.pending.WriteString(piece)
	if !strings.Contains(piece, "}") {
		return nil
	}
	frames, rest, err := Split(s.pending.String())
	s.pending.Reset()
	s.pending.WriteString(rest)
	s.stopped = err != nil || len(rest) > s.Limit
	return frames
}
