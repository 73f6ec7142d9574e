package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	pollInterval = 10 * time.Millisecond
	// startTimeout covers waiting for another client's start, an old host's
	// exit and a new one's start, on a machine under load.
	startTimeout = time.Minute
	// stopGrace is how long a background host may take to stop before it is
	// killed.
	stopGrace = 10 * time.Second
)

// Options says which host [Ensure] is to provide, and how.
type Options struct {
	// Home is the host's folder, from [Home] or [Prepare].
	Home string

	// Command is a program and its arguments that serve the host of BELAY_HOME
	// in the background. Without it a host is found, but never started or
	// replaced.
	Command []string

	// Env is the environment that the host should have. The default is this
	// process's.
	Env []string

	// AnyEnv accepts a running host whatever its environment and binary. It is
	// for callers that start no work.
	AnyEnv bool

	// KeepVariables leaves a host in place if it has a key or an endpoint that
	// Env lacks. It is for callers that attend to a run which may need it.
	KeepVariables bool
}

// A StaleError says that the running host would work with other keys,
// endpoints, PATH or code than the caller's, and could not be replaced.
type StaleError struct {
	PID int
	// Differs names what differs. It holds no values.
	Differs []string
	// Busy means that an activity was executing, so a later try may succeed.
	Busy bool
	// Needed means that the host was left in place by [Options.KeepVariables].
	Needed bool
	// OnlyKeys means that the host differs only in having providers' keys that the
	// caller lacks. It can do all that a new one could.
	OnlyKeys bool
}

func (e *StaleError) Error() string {
	advice := `restart it from here, or run "belay stop"`
	if e.Busy {
		advice = `it is busy with a run, so try again later, or run "belay stop" (runs resume at the next start, but a command in progress is interrupted)`
	} else if e.Needed {
		advice = `open runs or watches may need what is not set here, so set it, or run "belay stop" to go on without`
	}
	return fmt.Sprintf("the local host (pid %d) differs from this environment in %s: %s", e.PID, strings.Join(e.Differs, ", "), advice)
}

// Ensure returns the host of o.Home once it answers, starting it if need be.
// Any number of calls at once start one host, which outlives the caller and its
// terminal.
//
// A background host whose keys, endpoints, PATH or binary are not the caller's
// is replaced if no activity is executing, unless it would only lose keys. Otherwise
// the error is a [*StaleError], which comes with the host if that has OnlyKeys.
func Ensure(ctx context.Context, o Options) (State, error) { return ensure(ctx, o, false) }

// Revive is [Ensure] for the watchdog of a command that follows a run, which
// calls it about once a second. It restarts a host that crashed, never replaces
// one, and returns [ErrStopped] if the host was stopped on purpose.
func Revive(ctx context.Context, o Options) (State, error) {
	o.AnyEnv = true
	return ensure(ctx, o, true)
}

func ensure(ctx context.Context, o Options, respectStop bool) (State, error) {
	if o.Env == nil {
		o.Env = os.Environ()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf(
		`the local host did not answer within %v: see %s, or run "belay stop"`, startTimeout, LogPath(o.Home)))
	defer cancel()
	unlock, err := lockStart(ctx, o.Home)
	if err != nil {
		return State{}, err
	}
	defer unlock()

	for {
		state, err := o.adopt(ctx)
		if !errors.Is(err, ErrNotRunning) {
			return state, err
		}
		// A home that is owned but does not answer has a host on its way up or down.
		owned, err := held(o.Home, ownerLock)
		if err != nil {
			return State{}, err
		}
		if !owned {
			break
		}
		if err := pause(ctx); err != nil {
			return State{}, err
		}
	}
	if _, err := os.Stat(filepath.Join(o.Home, stoppedFile)); respectStop && err == nil {
		return State{}, ErrStopped
	}
	if len(o.Command) == 0 {
		return State{}, fmt.Errorf(`%w for %s: start it with "belay serve"`, ErrNotRunning, o.Home)
	}
	return o.spawn(ctx)
}

// adopt returns the running host if it will do. It returns ErrNotRunning if
// there is none, or if the host is leaving, perhaps because adopt asked it to.
func (o Options) adopt(ctx context.Context) (State, error) {
	r, cred, err := find(o.Home)
	if err != nil {
		return State{}, err
	}
	if ask(ctx, r, cred, askUse) != nil {
		return State{}, ErrNotRunning
	}
	if o.AnyEnv {
		return r.State, nil
	}

	var binary string
	if len(o.Command) > 0 {
		if binary, err = exec.LookPath(o.Command[0]); err != nil {
			return State{}, fmt.Errorf("find the local host's program: %w", err)
		}
	}
	want, err := takeFingerprint(cred.Token, o.Env, binary)
	if err != nil {
		return State{}, err
	}
	differs := want.differences(r.Fingerprint)
	switch {
	case len(differs) == 0:
		return r.State, nil
	case want.wantsOnlyKeys(r.Fingerprint):
		return r.State, &StaleError{PID: r.PID, Differs: differs, OnlyKeys: true}
	case !r.Background || binary == "":
		return State{}, &StaleError{PID: r.PID, Differs: differs}
	case o.KeepVariables && want.lacks(r.Fingerprint):
		return State{}, &StaleError{PID: r.PID, Differs: differs, Needed: true}
	case errors.Is(ask(ctx, r, cred, askReplace), errBusy):
		return State{}, &StaleError{PID: r.PID, Differs: differs, Busy: true}
	}
	return State{}, ErrNotRunning
}

// Stop stops the host of home, whatever it is doing, and waits until it has
// gone. Its runs resume at the next start; until then [Revive] leaves it down.
// With no host to stop, Stop returns [ErrNotRunning].
func Stop(ctx context.Context, home string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf(
		"the local host of %s did not stop within %v: end its process", home, startTimeout))
	defer cancel()
	unlock, err := lockStart(ctx, home)
	if err != nil {
		return err
	}
	defer unlock()

	began := time.Now()
	result := ErrNotRunning
	for {
		owned, err := held(home, ownerLock)
		if err != nil {
			return err
		}
		if !owned {
			if err := markStopped(home); err != nil {
				return err
			}
			return result
		}
		result = nil
		if r, cred, err := find(home); err == nil {
			_ = ask(ctx, r, cred, askStop) // the lock tells whether it worked
		}
		if time.Since(began) > stopGrace {
			killOwner(home)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// killOwner kills a background host. A claim puts its pid in the state file
// first thing, so the pid there is that of the lock's holder.
func killOwner(home string) {
	r, err := readRecord(home)
	if owned, _ := held(home, ownerLock); owned && err == nil && r.Background && r.PID > 1 {
		_ = syscall.Kill(r.PID, syscall.SIGKILL)
	}
}

func lockStart(ctx context.Context, home string) (unlock func(), err error) {
	lock := flock.New(filepath.Join(home, startLock))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, fmt.Errorf("lock %s: %w", home, err)
	}
	return func() { _ = lock.Close() }, nil
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollInterval):
		return nil
	}
}
