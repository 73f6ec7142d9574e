package httpserver

import (
	"io"
	"net/http"
	"time"
)

// eventWriteTimeout is how long a reader may stall before its stream is closed.
const eventWriteTimeout = 30 * time.Second

// KeepAlive is a comment, which keeps an [EventStream] open through proxies.
const KeepAlive = ": keep-alive\n\n"

// EventStream is a response of server-sent events.
type EventStream struct {
	w       http.ResponseWriter
	control *http.ResponseController
}

// NewEventStream sets a response's headers. They are sent with the first text.
func NewEventStream(w http.ResponseWriter) EventStream {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // Otherwise nginx buffers the stream.
	return EventStream{w: w, control: http.NewResponseController(w)}
}

// Send sends an encoded event at once.
func (s EventStream) Send(text string) error {
	// This overrides the server's write timeout. A writer without deadlines returns an error, which is harmless.
	_ = s.control.SetWriteDeadline(time.Now().Add(eventWriteTimeout))
	if _, err := io.WriteString(s.w, text); err != nil {
		return err
	}
	return s.control.Flush()
}
