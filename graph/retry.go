package graph

import (
	"time"

	"github.com/belay/belay/internal/config/yamlfile"
)

// maxTries keeps the tries of a graph's running nodes within Temporal's limit on a history.
const maxTries = 25

// Retry has a node that fails try again.
//
// A tool or a function is called again, with a new idempotency key, but only if the call is known
// to have failed. An agent, a plan or a nested graph goes on from where it failed, and so does not
// repeat what it has done.
type Retry struct {
	// Attempts is the number of tries in all, up to 25.
	Attempts int `json:"attempts"`
	// Backoff is the wait before the second try. The default is one second. Each later wait is
	// twice as long as the one before, up to an hour or Backoff, whichever is longer.
	Backoff *Duration `json:"backoff,omitempty"`
}

// WaitAfter returns how long to wait after the try with a number, counting from 1.
func (r Retry) WaitAfter(try int) time.Duration {
	first := time.Second
	if r.Backoff != nil {
		first = time.Duration(*r.Backoff)
	}
	wait := first
	for range try - 1 {
		wait = max(min(2*wait, time.Hour), first)
	}
	return wait
}

// Duration is a length of time, which a file writes like "90s", "1h30m" or "7d".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	return (*yamlfile.Duration)(d).UnmarshalText(text)
}
