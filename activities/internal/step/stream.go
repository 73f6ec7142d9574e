package step

import (
	"context"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
)

const (
	flushInterval = 30 * time.Millisecond
	// maxDeltaBytes keeps an event within its size limit even if every byte is escaped.
	maxDeltaBytes = 8 << 10
)

// Stream turns the live text of one model or tool call into events. It batches the
// text in the background, so a writer never waits for the store.
type Stream struct {
	kind   harness.EventType
	callID string
	close  func()

	mu      sync.Mutex
	pending []byte
	// room is how many more bytes the stream takes. It is negative once it is full.
	room int
	wake chan struct{}

	// unconfirmed is the batch at the start of pending whose commit returned an error.
	// It may be in the log all the same, if the connection broke after the commit.
	unconfirmed batch
}

// batch describes the text of one transaction by its length and its last event.
type batch struct {
	bytes int
	seq   int64
}

// Transactor runs a transaction on a run, such as [Attempt.WriteConcurrently].
type Transactor func(context.Context, func(*store.RunTx) error) error

// NewStream starts a stream that takes up to limit bytes. The caller must close it,
// and should then flush it in the transaction that ends the call.
func NewStream(ctx context.Context, kind harness.EventType, callID string, limit int, transact Transactor) *Stream {
	s := &Stream{kind: kind, callID: callID, room: limit, wake: make(chan struct{}, 1)}
	closed, done := make(chan struct{}), make(chan struct{})
	s.close = sync.OnceFunc(func() {
		close(closed)
		<-done
	})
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

// Close stops the background writes. It may be called more than once.
func (s *Stream) Close() { s.close() }

// Add adds text to the stream.
func (s *Stream) Add(text string) { _, _ = s.Write([]byte(text)) }

// Write implements [io.Writer]. It never fails.
func (s *Stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room < 0 {
		return len(p), nil
	}
	s.pending = append(s.pending, p[:min(len(p), s.room)]...)
	s.room -= len(p)
	if s.room < 0 {
		s.pending = append(s.pending, "\n[… further output is not shown live …]\n"...)
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return len(p), nil
}

// Flush emits the text that a closed stream has not stored yet.
func (s *Stream) Flush(ctx context.Context, tx *store.RunTx) error {
	if err := s.checkLastCommit(ctx, tx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.emit(ctx, tx, string(s.pending))
}

// send stores the pending text. After an error, the text stays pending.
func (s *Stream) send(ctx context.Context, transact Transactor) {
	if s.wholeCharacters() == "" {
		return
	}
	err := transact(ctx, func(tx *store.RunTx) error {
		if err := s.checkLastCommit(ctx, tx); err != nil {
			return err
		}
		text := s.wholeCharacters()
		err := s.emit(ctx, tx, text)
		s.unconfirmed = batch{len(text), tx.Seq()}
		return err
	})
	if err == nil {
		s.confirm()
	}
}

// wholeCharacters returns the pending text without a last UTF-8 character that has
// only partly arrived.
func (s *Stream) wholeCharacters() string {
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

// checkLastCommit looks for the unconfirmed batch in the event log, so that its text
// is neither lost nor shown twice.
func (s *Stream) checkLastCommit(ctx context.Context, tx *store.RunTx) error {
	if s.unconfirmed.bytes == 0 {
		return nil
	}
	events, err := tx.Events(ctx, tx.Run.Key, s.unconfirmed.seq-1, 1)
	if err != nil {
		return err
	}
	var delta harness.Delta
	if len(events) == 1 && events[0].Type == s.kind && events[0].Decode(&delta) == nil && delta.CallID == s.callID {
		s.confirm()
	}
	s.unconfirmed = batch{}
	return nil
}

// confirm forgets the text of the unconfirmed batch, which is now known to be stored.
func (s *Stream) confirm() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending, s.unconfirmed = s.pending[s.unconfirmed.bytes:], batch{}
}

func (s *Stream) emit(ctx context.Context, tx *store.RunTx, text string) error {
	for text != "" {
		piece := clip.Head(text, maxDeltaBytes)
		if err := tx.Emit(ctx, s.kind, harness.Delta{CallID: s.callID, Text: piece}); err != nil {
			return err
		}
		text = text[len(piece):]
	}
	return nil
}
