// Package frames finds the JSON objects in what a model writes, past any prose or
// code fences, also while the text is still arriving.
package frames

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// Split returns the whole objects in a text, and the start of one that is not
// whole. If a brace starts something else, it returns those before it and an error.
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

// Stream is [Split] for a text that comes in pieces.
type Stream struct {
	// Limit is the most bytes that it holds of an object that is not whole.
	Limit int

	pending strings.Builder
	stopped bool
}

// Add returns the objects that a piece completes. After a fault, or past the
// limit, it returns no more: [Split] of the whole text says why.
func (s *Stream) Add(piece string) []string {
	if s.stopped {
		return nil
	}
	if s.pending.WriteString(piece); !strings.Contains(piece, "}") {
		return nil
	}
	frames, rest, err := Split(s.pending.String())
	s.pending.Reset()
	s.pending.WriteString(rest)
	s.stopped = err != nil || len(rest) > s.Limit
	return frames
}
