package belay

import (
	"errors"
	"fmt"

	"github.com/belay/belay/internal/store"
)

// Errors to test for with [errors.Is]. A run refuses an input with a
// [*github.com/belay/belay/harness.Rejection].
var (
	// ErrNotFound means that a run, watch or artifact does not exist, or belongs to
	// someone else.
	ErrNotFound = errors.New("not found")
	// ErrInvalid marks a request that was refused before anything was stored.
	ErrInvalid = errors.New("invalid request")
	// ErrSessionConflict means that another run is still using the session.
	ErrSessionConflict = store.ErrSessionConflict
)

// GapError means that the events after a cursor are no longer kept.
type GapError struct {
	// Earliest is the lowest cursor that works.
	Earliest int64
}

func (e *GapError) Error() string {
	return fmt.Sprintf("event_gap: the events up to %d are no longer kept", e.Earliest)
}

// classified is an error that also matches the sentinel error class, without having
// the sentinel's text in its message.
type classified struct {
	error
	class error
}

func (e classified) Unwrap() []error { return []error{e.error, e.class} }

func invalid(format string, args ...any) error {
	return classified{fmt.Errorf(format, args...), ErrInvalid}
}

func notFound(format string, args ...any) error {
	return classified{fmt.Errorf(format, args...), ErrNotFound}
}
