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

	// doubt is the batch at the head of pending whose commit seemed to fail.
	doubt batch
}

// batch is the text of one transaction: its length, and its last event.
type batch struct {
	bytes int
	seq   int64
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
	if s.whole() != "" && transact(ctx, func(tx *store.RunTx) error {
		if err := s.settle(ctx, tx); err != nil {
			return err
		}
		text := s.whole()
		err := s.emit(ctx, tx, text)
		s.doubt = batch{len(text), tx.Seq()}
		return err
	}) == nil {
		s.drop(s.doubt.bytes)
	}
}

// whole returns what is pending, less a character that has still to be completed.
func (s *stream) whole() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(s.pending)
	for i := n - 1; i >= max(n-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(s.pending[i]) {
			if !utf8.FullRune(s.pending[i:]) {
				n = i
			}
			break
		}
	}
	return string(s.pending[:n])
}

// settle looks in the log for the batch in doubt, since a connection can break
// after its commit has succeeded.
func (s *stream) settle(ctx context.Context, tx *store.RunTx) error {
	if s.doubt.bytes == 0 {
		return nil
	}
	events, err := tx.Events(ctx, tx.Run.Key, s.doubt.seq-1, 1)
	if err != nil {
		return err
	}
	var delta harness.Delta
	if len(events) == 1 && events[0].Type == s.kind && events[0].Decode(&delta) == nil && delta.CallID == s.callID {
		s.drop(s.doubt.bytes)
	}
	s.doubt = batch{}
	return nil
}

// drop forgets text that is stored.
func (s *stream) drop(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending, s.doubt = s.pending[bytes:], batch{}
}

// flush emits what a closed stream has left.
func (s *stream) flush(ctx context.Context, tx *store.RunTx) error {
	if err := s.settle(ctx, tx); err != nil {
		return err
	}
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
