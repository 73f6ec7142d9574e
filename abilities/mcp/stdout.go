package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
)

// messageReader reads the JSON-RPC messages in a server's standard output. The
// protocol forbids anything else there, but servers print banners and log lines
// all the same, and the SDK would close the connection at the first one.
type messageReader struct {
	io.Closer
	lines *bufio.Scanner
	// skipped receives the lines that are not messages.
	skipped io.Writer

	// started is set once the first message has been read.
	started bool
	// indented collects what may be a message that is printed over several lines.
	indented []byte
	unread   []byte
}

func newMessageReader(stdout io.ReadCloser, skipped io.Writer) *messageReader {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxMessageBytes)
	return &messageReader{Closer: stdout, lines: lines, skipped: skipped}
}

func (r *messageReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if !r.lines.Scan() {
			return 0, cmp.Or(r.lines.Err(), io.EOF)
		}
		line := append(bytes.Clone(r.lines.Bytes()), '\n')
		if message := r.messageEndingAt(line); message != nil {
			r.unread, r.indented, r.started = append(message, '\n'), nil, true
		} else {
			_, _ = r.skipped.Write(line)
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// messageEndingAt returns the message that a line holds or completes, or nil.
func (r *messageReader) messageEndingAt(line []byte) []byte {
	if message := asMessage(line); message != nil {
		return message
	}
	// A banner with no line ending runs into the first message. Later, text before
	// a message marks a log line that only quotes it.
	if start := bytes.IndexByte(line, '{'); start > 0 && !r.started {
		if message := asMessage(line[start:]); message != nil && isResponse(message) {
			return message
		}
	}
	switch {
	case string(line) == "{\n":
		r.indented = line
	case r.indented != nil && len(r.indented)+len(line) < maxMessageBytes:
		r.indented = append(r.indented, line...)
	}
	if string(line) != "}\n" {
		return nil
	}
	whole := r.indented
	r.indented = nil
	return asMessage(whole)
}

// envelope is the part of a message that tells it from other JSON.
type envelope struct {
	Version string `json:"jsonrpc"`
	Method  string `json:"method"`
}

// asMessage returns the trimmed text if it is a message or a batch of messages.
func asMessage(text []byte) []byte {
	text = bytes.Trim(text, " \t\r\n\ufeff")
	var one envelope
	var batch []envelope
	if json.Unmarshal(text, &one) == nil && one.Version == "2.0" ||
		json.Unmarshal(text, &batch) == nil && len(batch) > 0 && batch[0].Version == "2.0" {
		return text
	}
	return nil
}

func isResponse(message []byte) bool {
	var one envelope
	return json.Unmarshal(message, &one) == nil && one.Method == ""
}
