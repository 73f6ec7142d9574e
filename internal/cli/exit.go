package cli

import (
	"errors"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/yamlfile"
)

// exitStatus, as a command's error, ends the process with no further message.
type exitStatus int

const (
	exitFailed    exitStatus = 1
	exitUsage     exitStatus = 2
	exitStopped   exitStatus = 3
	exitCancelled exitStatus = 130
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usage returns an error of bad usage or input.
func usage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// outcome returns the error with which a command that followed a run ends.
func outcome(result harness.Result) error {
	switch {
	case result.Status == harness.Completed:
		return nil
	case result.Status == harness.Stopped:
		return exitStopped
	case result.Status == harness.Cancelled:
		return exitCancelled
	case result.Reason == harness.ReasonInvalidRequest:
		return exitUsage
	}
	return exitFailed
}

// report prints a command's error as one line, and returns the exit status.
func (a *app) report(err error) int {
	if err == nil {
		return 0
	}
	if status, silent := errors.AsType[exitStatus](err); silent {
		return int(status)
	}
	a.screen.print("belay: " + oneLine(err.Error()))
	rejection, rejected := errors.AsType[*harness.Rejection](err)
	if errors.As(err, new(usageError)) || errors.As(err, new(*yamlfile.Error)) ||
		errors.Is(err, belay.ErrInvalid) || errors.Is(err, belay.ErrNotFound) ||
		rejected && rejection.Reason == harness.RejectInvalid {
		return int(exitUsage)
	}
	return int(exitFailed)
}
