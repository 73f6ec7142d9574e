// Package exit defines the exit statuses of the belay command, and decides which one an
// error or the result of a run gets.
package exit

import (
	"errors"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/yamlfile"
)

// Status is an exit status. A command that returns one as its error ends with that status,
// and prints no further message.
type Status int

// The exit statuses that the manual lists.
const (
	OK        Status = 0
	Failed    Status = 1
	BadUsage  Status = 2
	Stopped   Status = 3
	Cancelled Status = 130
)

func (s Status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef is [Usage] for a formatted message.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// ForResult returns the error of a command that followed a run to this result. It is nil
// if the run completed.
func ForResult(result harness.Result) error {
	switch {
	case result.Status == harness.Completed:
		return nil
	case result.Status == harness.Stopped:
		return Stopped
	case result.Status == harness.Cancelled:
		return Cancelled
	case result.Reason == harness.ReasonInvalidRequest:
		return BadUsage
	}
	return Failed
}

// Usage marks an error as a mistake in the command line or in an input file.
func Usage(err error) error { return usageError{err} }

// IsUsage reports whether an error came from [Usage] or [Usagef].
func IsUsage(err error) bool { return errors.As(err, new(usageError)) }

// ForError returns the status of a command that failed with this error.
func ForError(err error) Status {
	rejection, rejected := errors.AsType[*harness.Rejection](err)
	if IsUsage(err) || errors.As(err, new(*yamlfile.Error)) ||
		errors.Is(err, belay.ErrInvalid) || errors.Is(err, belay.ErrNotFound) ||
		rejected && rejection.Reason == harness.RejectInvalid {
		return BadUsage
	}
	return Failed
}
