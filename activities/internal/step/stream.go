package step

import (
	"context"
	"slices"
	"strings"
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
	// maxBatchBytes bounds how much text is copied at once, if the store has fallen behind.
	maxBatchBytes = 1 << 20
)

// Stream turns the live text of one model or tool call into events. It batches the
// text in the background, so a writer never waits for the store.
type Stream struct {
	kind   harness.EventType
	callID string
	close  func()

	mu sync.Mutex
	// pending is the text that is not stored yet, in order.
	pending []piece
	// room is how many more bytes the stream takes. It is negative once it is full.
	room int
	wake chan struct{}

	// unconfirmed is the batch at the start of pending whose commit returned an error.
	// It may be in the log all the same, if the connection broke after the commit.
	unconfirmed batch
}

// piece is text as it was added, with the type of the events that it becomes.
type piece struct {
	kind harness.EventType
	text string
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
		defer s.sendBacklog(ctx, transact)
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

// Close stops the background writes, once at most a batch of text is left or a write has failed.
// It may be called more than once.
func (s *Stream) Close() { s.close() }

// Add adds text to the stream.
func (s *Stream) Add(text string) { s.AddAs(s.kind, text) }

// Write implements [io.Writer]. It never fails.
func (s *Stream) Write(p []byte) (int, error) {
	add(s, s.kind, p)
	return len(p), nil
}

// AddAs adds text whose events have another type than the stream's own. The events of all
// types stay in the order of their text.
func (s *Stream) AddAs(kind harness.EventType, text string) { add(s, kind, text) }

func add[T string | []byte](s *Stream, kind harness.EventType, text T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room < 0 || len(text) == 0 {
		return
	}
	if s.room > 0 {
		s.pending = append(s.pending, piece{kind, string(text[:min(len(text), s.room)])})
	}
	s.room -= len(text)
	if s.room < 0 {
		s.pending = append(s.pending, piece{kind, "\n[… further output is not shown live …]\n"})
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
	// The transaction may yet be rolled back, so the text stays pending.
	for rest := slices.Clone(s.pending); len(rest) > 0; {
		kind, text := firstBatch(rest, false)
		if err := s.emit(ctx, tx, kind, text); err != nil {
			return err
		}
		rest = dropBytes(rest, len(text))
	}
	return nil
}

// sendBacklog stores all but the last batch, so that the transaction that ends the call stays small.
func (s *Stream) sendBacklog(ctx context.Context, transact Transactor) {
	for s.pendingBytes() > maxBatchBytes {
		if !s.send(ctx, transact) {
			return
		}
	}
}

func (s *Stream) pendingBytes() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pending {
		n += len(p.text)
	}
	return n
}

// send stores the first batch, and reports whether it did. After an error, the text stays pending.
func (s *Stream) send(ctx context.Context, transact Transactor) bool {
	if _, text := s.next(); text == "" {
		return false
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
	return err == nil
}

// next returns the first batch of the pending text.
func (s *Stream) next() (harness.EventType, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pending) == 0 {
		return s.kind, ""
	}
	return firstBatch(s.pending, true)
}

// firstBatch joins the first pieces that have the same type, up to maxBatchBytes. It leaves out
// a last UTF-8 character that may continue after the batch. growing says that pieces may be added.
func firstBatch(pieces []piece, growing bool) (harness.EventType, string) {
	kind := pieces[0].kind
	var text strings.Builder
	for _, p := range pieces {
		if p.kind != kind {
			return kind, text.String()
		}
		text.WriteString(p.text[:min(len(p.text), maxBatchBytes-text.Len())])
		if text.Len() == maxBatchBytes {
			return kind, wholeCharacters(text.String())
		}
	}
	if growing {
		return kind, wholeCharacters(text.String())
	}
	return kind, text.String()
}

// wholeCharacters returns text without a last UTF-8 character that is incomplete.
func wholeCharacters(text string) string {
	for i := len(text) - 1; i >= max(len(text)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRuneInString(text[i:]) {
			return text[:i]
		}
	}
	return text
}

// dropBytes removes the first n bytes of text from pieces, in place.
func dropBytes(pieces []piece, n int) []piece {
	for n > 0 && n >= len(pieces[0].text) {
		n -= len(pieces[0].text)
		pieces[0] = piece{} // The array would otherwise keep the text in memory.
		pieces = pieces[1:]
	}
	if n > 0 {
		pieces[0].text = pieces[0].text[n:]
	}
	return pieces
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
	s.pending = dropBytes(s.pending, stored)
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
