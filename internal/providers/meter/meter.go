// Package meter measures a model's output while it streams. A provider reports its own
// count only at the end of a reply, which is too late to stop a reply that is too long,
// and never comes if the stream breaks off.
//
// The engine puts a [Meter] in the context of a call, and the adapters report to it.
package meter

import (
	"context"
	"sync"
	"time"
	"unicode"
)

const (
	// Few texts have less than likelyBytesPerToken, or more than mostBytesPerToken.
	likelyBytesPerToken = 3
	mostBytesPerToken   = 8
	// hiddenTokensPerSecond is the assumed speed of a model whose output is not sent.
	hiddenTokensPerSecond = 50
)

// Meter measures the output of one attempt at a model call. It is safe for concurrent
// use. The zero value has no limit.
type Meter struct {
	limit  int
	cutOff func()

	mu       sync.Mutex
	accepted bool
	// fromAdapter is set once an adapter has reported output, which includes the answer.
	fromAdapter  bool
	bytes, words int
	inWord       bool
	// hiddenSince is when the model was last heard from, if it is working on output that
	// the provider holds back. hidden is the length of the earlier such spells.
	hiddenSince time.Time
	hidden      time.Duration
}

// New returns a meter that calls cutOff if more output arrives after limit tokens have
// surely been passed. A reply that passes the limit with its last piece is already paid
// for, so it is left to finish.
func New(limit int, cutOff func()) *Meter { return &Meter{limit: limit, cutOff: cutOff} }

type contextKey struct{}

// NewContext returns a context that carries m.
func NewContext(ctx context.Context, m *Meter) context.Context {
	return context.WithValue(ctx, contextKey{}, m)
}

// FromContext returns the meter that ctx carries, or else a new one that nobody reads.
func FromContext(ctx context.Context) *Meter {
	if m, ok := ctx.Value(contextKey{}).(*Meter); ok {
		return m
	}
	return &Meter{}
}

// Accept records that the provider took the request on, even if no output has arrived.
func (m *Meter) Accept() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.accepted = true
}

// AddOutput counts a piece of any output: the answer, thinking or a tool call. Adapters
// call it before they pass the piece on.
func (m *Meter) AddOutput(piece string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fromAdapter = true
	m.add(piece)
}

// AddAnswer counts a piece of the answer, unless an adapter has counted it. It measures
// the providers that applications write, which know nothing of this package.
func (m *Meter) AddAnswer(piece string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.fromAdapter {
		m.add(piece)
	}
}

func (m *Meter) add(piece string) {
	if piece == "" {
		return
	}
	if m.cutOff != nil && m.least() > m.limit {
		m.cutOff()
	}
	m.accepted = true
	m.bytes += len(piece)
	for _, r := range piece {
		inWord := !unicode.IsSpace(r)
		if inWord && !m.inWord {
			m.words++
		}
		m.inWord = inWord
	}
	if !m.hiddenSince.IsZero() {
		m.hiddenSince = time.Now()
	}
}

// SetHidden says whether the model is now working on output that the provider may hold
// back, such as thinking. Such output is estimated from the time that it takes.
func (m *Meter) SetHidden(hidden bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hidden, m.hiddenSince = m.hiddenTime(), time.Time{}
	if hidden {
		m.accepted, m.hiddenSince = true, time.Now()
	}
}

func (m *Meter) hiddenTime() time.Duration {
	if m.hiddenSince.IsZero() {
		return m.hidden
	}
	return m.hidden + time.Since(m.hiddenSince)
}

// least relies on every word taking at least one token.
func (m *Meter) least() int { return max(m.words, m.bytes/mostBytesPerToken) }

// Reading is what a [Meter] has measured so far.
type Reading struct {
	// Accepted says that the provider took the request on, and so may bill for it.
	Accepted bool
	// Least is a number of tokens that the output surely has.
	Least int
	// Hidden estimates the tokens that the provider held back.
	Hidden int
	// Likely estimates all the tokens, and errs on the high side. It passes the meter's
	// limit only as far as Least does.
	Likely int
}

// Read returns what has been measured so far.
func (m *Meter) Read() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := Reading{Accepted: m.accepted, Least: m.least(), Hidden: int(m.hiddenTime().Seconds() * hiddenTokensPerSecond)}
	r.Likely = (m.bytes+likelyBytesPerToken-1)/likelyBytesPerToken + r.Hidden
	if m.limit > 0 {
		r.Likely = min(r.Likely, m.limit)
	}
	r.Likely = max(r.Likely, r.Least)
	return r
}
