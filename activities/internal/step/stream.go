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

	mu sync.Mutex
	// pending is the text that is not stored yet, in order. Only its last segment can grow.
	pending []segment
	// room is how many more bytes the stream takes. It is negative once it is full.
	room int
	wake chan struct{}

	// unconfirmed is the batch at the start of the first segment whose commit returned an error.
	// It may be in the log all the same, if the connection broke after the commit.
	unconfirmed batch
}

// segment is consecutive text that becomes events of one type.
type segment struct {
	kind harness.EventType
	text []byte
}

// batch describes the text of one transaction by its length and its last event.
type batch struct {
	kind  harness.EventType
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
func (s *Stream) Add(text string) { s.AddAs(s.kind, text) }

// Write implements [io.Writer]. It never fails.
func (s *Stream) Write(p []byte) (int, error) {
	s.add(s.kind, p)
	return len(p), nil
}

// AddAs adds text whose events have another type than the stream's own. The events of all
// types stay in the order of their text.
func (s *Stream) AddAs(kind harness.EventType, text string) { s.add(kind, []byte(text)) }

func (s *Stream) add(kind harness.EventType, p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room < 0 || len(p) == 0 {
		return
	}
	if len(s.pending) == 0 || s.pending[len(s.pending)-1].kind != kind {
		s.pending = append(s.pending, segment{kind: kind})
	}
	last := &s.pending[len(s.pending)-1]
	last.text = append(last.text, p[:min(len(p), s.room)]...)
	s.room -= len(p)
	if s.room < 0 {
		last.text = append(last.text, "\n[… further output is not shown live …]\n"...)
	}
	s.wakeWriter()
}

func (s *Stream) wakeWriter() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Flush emits the text that a closed stream has not stored yet.
func (s *Stream) Flush(ctx context.Context, tx *store.RunTx) error {
	if err := s.checkLastCommit(ctx, tx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, part := range s.pending {
		if err := s.emit(ctx, tx, part.kind, string(part.text)); err != nil {
			return err
		}
	}
	return nil
}

// send stores the first segment. After an error, its text stays pending.
func (s *Stream) send(ctx context.Context, transact Transactor) {
	if _, text := s.next(); text == "" {
		return
	}
	err := transact(ctx, func(tx *store.RunTx) error {
		if err := s.checkLastCommit(ctx, tx); err != nil {
			return err
		}
		kind, text := s.next()
		err := s.emit(ctx, tx, kind, text)
		s.unconfirmed = batch{kind, len(text), tx.Seq()}
		return err
	})
	if err == nil {
		s.confirm()
	}
}

// next returns the first segment, without a last UTF-8 character that has only partly arrived.
func (s *Stream) next() (harness.EventType, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pending) == 0 {
		return s.kind, ""
	}
	first := s.pending[0]
	n := len(first.text)
	for i := n - 1; len(s.pending) == 1 && i >= max(n-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(first.text[i]) {
			if !utf8.FullRune(first.text[i:]) {
				n = i
			}
			break
		}
	}
	return first.kind, string(first.text[:n])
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
	if len(events) == 1 && events[0].Type == s.unconfirmed.kind && events[0].Decode(&delta) == nil && delta.CallID == s.callID {
		s.confirm()
	}
	s.unconfirmed = batch{}
	return nil
}

// confirm forgets the text of the unconfirmed batch, which is now known to be stored.
func (s *Stream) confirm() {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := s.unconfirmed.bytes
	s.unconfirmed = batch{}
	if stored == 0 {
		return
	}
	s.pending[0].text = s.pending[0].text[stored:]
	if len(s.pending[0].text) == 0 {
		s.pending = s.pending[1:]
	}
	if len(s.pending) > 0 {
		s.wakeWriter()
	}
}

func (s *Stream) emit(ctx context.Context, tx *store.RunTx, kind harness.EventType, text string) error {
	for text != "" {
		piece := clip.Head(text, maxDeltaBytes)
		if err := tx.Emit(ctx, kind, harness.Delta{CallID: s.callID, Text: piece}); err != nil {
			return err
		}
		text = text[len(piece):]
	}
	return nil
}
