// Package bigjson handles JSON that may hold many megabytes of text, such as a model's reply.
// Its results are those of encoding/json, but it needs much less memory for such values.
//
// To encode a long string, encoding/json grows one buffer after another, and then copies the
// last twice. This package instead encodes the value with a placeholder for each long string,
// measures the result, and then writes the strings a chunk at a time into a buffer of the right size.
package bigjson

import (
	"bytes"
	"encoding/json"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/belay/belay/internal/text/clip"
)

const (
	// longBytes is the length from which a string gets a placeholder, and the length of a chunk.
	longBytes = 256 << 10
	// hugeBytes is the size from which a document is worth a garbage collection of its own.
	hugeBytes = 16 << 20
)

// Marshal is [json.Marshal].
func Marshal(value any) ([]byte, error) { return marshal(value, true, longBytes) }

// MarshalPlain is like [Marshal], but leaves <, > and & as they are.
func MarshalPlain(value any) ([]byte, error) { return marshal(value, false, longBytes) }

// Unmarshal is [json.Unmarshal].
func Unmarshal(data []byte, value any) error {
	releaseGarbage(len(data))
	defer releaseGarbage(len(data))
	return json.Unmarshal(data, value)
}

func marshal(value any, escapeHTML bool, long int) ([]byte, error) {
	short, aside := setAside(value, long)
	frame, err := (&encoder{escapeHTML: escapeHTML}).encode(short)
	if len(aside.values) == 0 {
		return frame, err
	}
	e := &encoder{escapeHTML: escapeHTML, chunkBytes: long}
	between := bytes.Split(frame, aside.quotedPlaceholder())
	if err != nil || len(between) != len(aside.values)+1 {
		// A placeholder is missing if, for example, a field's tag leaves the field out.
		return e.encode(value)
	}

	var size byteCounter
	if err := e.interleave(&size, between, aside.values); err != nil {
		return nil, err
	}
	releaseGarbage(int(size))
	defer releaseGarbage(int(size))
	out := bytes.NewBuffer(make([]byte, 0, size))
	err = e.interleave(out, between, aside.values)
	return out.Bytes(), err
}

// releaseGarbage returns unused memory to the system if a document of this size is huge. Go
// lets garbage grow as large as the live heap, so each huge copy would otherwise count twice.
func releaseGarbage(size int) {
	if size >= hugeBytes {
		runtime.GC() // encoding/json keeps its buffers in a pool, which only a second collection empties.
		debug.FreeOSMemory()
	}
}

type encoder struct {
	escapeHTML bool
	chunkBytes int
	buffer     bytes.Buffer
}

// encode returns a value's JSON, which is valid until the next call.
func (e *encoder) encode(value any) ([]byte, error) {
	e.buffer.Reset()
	encoder := json.NewEncoder(&e.buffer)
	encoder.SetEscapeHTML(e.escapeHTML)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(e.buffer.Bytes(), []byte("\n")), nil
}

// interleave writes the parts of a frame, with a value between each two. Writing to w must never fail.
func (e *encoder) interleave(w io.Writer, between [][]byte, values []any) error {
	for i, value := range values {
		_, _ = w.Write(between[i])
		if text, ok := value.(string); ok {
			e.writeString(w, text)
			continue
		}
		encoded, err := e.encode(value)
		if err != nil {
			return err
		}
		_, _ = w.Write(encoded)
	}
	_, _ = w.Write(between[len(values)])
	return nil
}

func (e *encoder) writeString(w io.Writer, text string) {
	_, _ = io.WriteString(w, `"`)
	for text != "" {
		chunk := clip.Head(text, e.chunkBytes)
		quoted, _ := e.encode(chunk) // A string always encodes.
		_, _ = w.Write(quoted[1 : len(quoted)-1])
		text = text[len(chunk):]
	}
	_, _ = io.WriteString(w, `"`)
}

// byteCounter is a writer that only counts.
type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
