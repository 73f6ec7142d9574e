package activities

import (
	"context"
	"math"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
)

const (
	flushInterval = 30 * time.Millisecond
	// maxDeltaBytes keeps an event within its limit even if every byte is escaped.
	maxDeltaBytes = 8 << 10
	unbounded     = math.MaxInt
)

// stream batches the text of one call into events, without ever making its
// writer wait. What is left at the end goes into the call's last transaction.
type stream struct {
	kind   harness.EventType
	callID string
	close  func()

	mu      sync.Mutex
	pending []byte
	room    int
	wake    chan struct{}
}

type transactor func(context.Context, func(*store.RunTx) error) error

// newStream starts a stream that takes up to limit bytes. The caller closes it.
func newStream(ctx context.Context, kind harness.EventType, callID string, limit int, transact transactor) *stream {
	s := &stream{kind: kind, callID: callID, room: limit, wake: make(chan struct{}, 1)}
	closed, done := make(chan struct{}), make(chan struct{})
	s.close = sync.OnceFunc(func() { close(closed); <-done })
	go func() {
		defer close(done)
		for {
			select {
			case <-s.wake:
			case <-closed:
				return
			}
			select {
			case <-time.After(flushInterval):
				s.send(ctx, transact)
			case <-closed:
				return
			}
		}
	}()
	return s
}

func (s *stream) add(text string) { _, _ = s.Write([]byte(text)) }

// Write implements [io.Writer].
func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room < 0 {
		return len(p), nil
	}
	s.pending = append(s.pending, p[:min(len(p), s.room)]...)
	if s.room -= len(p); s.room < 0 {
		s.pending = append(s.pending, "\n[… further output is not shown live …]\n"...)
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return len(p), nil
}

// send stores the whole characters that are pending. After an error they stay so.
func (s *stream) send(ctx context.Context, transact transactor) {
	s.mu.Lock()
	n := len(s.pending)
	for i := n - 1; i >= max(n-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(s.pending[i]) {
			if !utf8.FullRune(s.pending[i:]) {
				n = i
			}
			break
		}
	}
	text := string(s.pending[:n])
	s.mu.Unlock()

	if text != "" && transact(ctx, func(tx *store.RunTx) error { return s.emit(ctx, tx, text) }) == nil {
		s.mu.Lock()
		s.pending = s.pending[n:]
		s.mu.Unlock()
	}
}

// flush emits what a closed stream has left.
func (s *stream) flush(ctx context.Context, tx *store.RunTx) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.emit(ctx, tx, string(s.pending))
}

func (s *stream) emit(ctx context.Context, tx *store.RunTx, text string) error {
	for text != "" {
		piece := clip.Head(text, maxDeltaBytes)
		if err := tx.Emit(ctx, s.kind, harness.Delta{CallID: s.callID, Text: piece}); err != nil {
			return err
		}
		text = text[len(piece):]
	}
	return nil
}
