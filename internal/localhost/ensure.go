package localhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/belay/belay/internal/config/environ"
)

const (
	pollInterval = 10 * time.Millisecond
	// startTimeout is long enough, on a busy machine, to wait for another client's
	// start, then for the old host to exit, and then for a new host to start.
	startTimeout = time.Minute
	// stopGrace is how long a background host may take to stop before it is
	// killed.
	stopGrace = 10 * time.Second
	// turnTimeout is how long a client waits for start.lock before it goes on without.
	turnTimeout = 3 * time.Second
)

// Options configures [Ensure] and [Revive].
type Options struct {
	// Home is the host's folder, from [Home] or [Prepare].
	Home string

	// Command is the program and arguments that run a background host for BELAY_HOME.
	// If it is empty, Ensure can find a host, but cannot start or replace one.
	Command []string
	// started, if set, receives the process ID of each host that is started.
	started func(pid int)

	// Env is the environment of a new host. The default is this
	// process's.
	Env []string

	// AnyHost accepts a running host even if it is out of date. Use it for commands that
	// start no work.
	AnyHost bool
}

// A StaleError reports that the running host has different code or provider settings from
// the caller, and was not replaced.
type StaleError struct {
	PID int
	// Differs names the settings, or the binary, that differ.
	Differs []string
	// Busy means that an activity was executing, so a later try may succeed.
	Busy bool
	// Keys names the variables with API keys that a new host would lack.
	Keys []string
}

func (e *StaleError) Error() string {
	advice := `restart it from here, or run "belay stop"`
	if e.Busy {
		advice = `it is busy with a run, so try again later, or run "belay stop" (runs resume at the next start)`
	} else if len(e.Keys) > 0 {
		advice = fmt.Sprintf(`open runs may need its %s, so set that here, or run "belay stop" to go on without`, strings.Join(e.Keys, ", "))
	}
	return fmt.Sprintf("the local host (pid %d) differs from this command in %s: %s", e.PID, strings.Join(e.Differs, ", "), advice)
}

// Ensure returns the state of the host for o.Home once the host is ready, and starts
// one if necessary. Concurrent calls start only one host. The host keeps running after
// the caller exits or its terminal closes.
//
// If the running host has a different binary or different provider settings from the
// caller, Ensure replaces it, provided that it is a background host and is not
// executing an activity. If it does not replace such a host, it returns a
// [*StaleError].
func Ensure(ctx context.Context, o Options) (State, error) { return ensure(ctx, o, false) }

// Revive restarts the host if it has crashed. A command that is following a run calls
// it about once a second. Unlike [Ensure], it never replaces a running host, and it
// returns [ErrStopped] if the host was stopped on purpose.
func Revive(ctx context.Context, o Options) (State, error) {
	o.AnyHost = true
	return ensure(ctx, o, true)
}

func ensure(ctx context.Context, o Options, respectStop bool) (State, error) {
	if o.Env == nil {
		o.Env = os.Environ()
	}
	late := fmt.Errorf(`the local host did not answer within %v: resume it if you have suspended "belay serve", or see %s, or run "belay stop"`,
		startTimeout, LogPath(o.Home))
	bounded, cancel := context.WithTimeoutCause(ctx, startTimeout, late)
	defer cancel()
	state, err := o.useOrStart(bounded, respectStop)
	if errors.Is(err, late) {
		// The time may have passed while this process was suspended, so look once more.
		if state, err := o.useRunning(ctx); !errors.Is(err, ErrNotRunning) {
			return state, err
		}
	}
	return state, err
}

func (o Options) useOrStart(ctx context.Context, respectStop bool) (State, error) {
	if state, err := o.useRunning(ctx); !errors.Is(err, ErrNotRunning) {
		return state, err
	}
	defer takeTurn(ctx, o.Home)()

	for {
		state, err := o.useRunning(ctx)
		if !errors.Is(err, ErrNotRunning) {
			return state, err
		}
		// If the home is locked but no host is ready, a host is starting or stopping.
		// Wait for it to finish.
		owned, err := isLocked(o.Home, ownerLock)
		if err != nil {
			return State{}, err
		}
		if !owned {
			if state, err := o.start(ctx, respectStop); !errors.Is(err, errAnotherHost) {
				return state, err
			}
		}
		if err := waitPollInterval(ctx); err != nil {
			return State{}, err
		}
	}
}

// start starts a host, unless there is a reason not to.
func (o Options) start(ctx context.Context, respectStop bool) (State, error) {
	if _, err := os.Stat(filepath.Join(o.Home, stoppedFile)); respectStop && err == nil {
		return State{}, ErrStopped
	}
	if len(o.Command) == 0 {
		return State{}, fmt.Errorf(`%w for %s: start it with "belay serve"`, ErrNotRunning, o.Home)
	}
	if err := CheckDisk(o.Home); err != nil {
		return State{}, err
	}
	return o.spawn(ctx)
}

// useRunning returns the running host if it suits the caller. It returns ErrNotRunning
// if no host is ready or the host is stopping, which includes the case where useRunning
// has just asked it to stop so that it can be replaced.
func (o Options) useRunning(ctx context.Context) (State, error) {
	r, cred, err := find(o.Home)
	if err != nil {
		return State{}, err
	}
	if sendControl(ctx, r, cred, controlUse) != nil {
		return State{}, ErrNotRunning
	}
	if o.AnyHost {
		return r.State, nil
	}

	var binary string
	if len(o.Command) > 0 {
		if binary, err = exec.LookPath(o.Command[0]); err != nil {
			return State{}, fmt.Errorf("find the local host's program: %w", err)
		}
	}
	settings, err := readSettings(o.Home)
	if err != nil {
		// Keep the running host, because a new one could not start with this settings
		// file. The commands that read the file report the mistake.
		return r.State, nil
	}
	want, err := takeFingerprint(cred.Token, settings, binary)
	if err != nil {
		return State{}, err
	}
	differs, keys := want.differences(r.Fingerprint), r.keysAtRisk(settings.providers, environ.Of(o.Env))
	if slices.Contains(differs, binaryName) {
		differs = []string{binaryName} // Another release may put other things in its fingerprint.
	}
	switch {
	case len(differs) == 0:
		return r.State, nil
	case !r.Background || binary == "":
		return State{}, &StaleError{PID: r.PID, Differs: differs}
	case len(keys) > 0:
		return State{}, &StaleError{PID: r.PID, Differs: differs, Keys: keys}
	case errors.Is(sendControl(ctx, r, cred, controlReplace), errBusy):
		return State{}, &StaleError{PID: r.PID, Differs: differs, Busy: true}
	}
	return State{}, ErrNotRunning
}

// Stop stops the host of home, even if it is busy, and waits for it to exit. [Revive]
// will not restart it. Its runs resume when a host next starts. If no host is running,
// Stop returns [ErrNotRunning].
func Stop(ctx context.Context, home string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf(
		"the local host of %s did not stop within %v: end its process", home, startTimeout))
	defer cancel()
	defer takeTurn(ctx, home)()

	began := time.Now()
	result := ErrNotRunning
	for {
		// Mark the stop before the host exits, so that [Revive] never takes the exit for
		// a crash. A host that is starting removes the mark, so make it on every pass.
		marking := markStopped(home)
		owned, err := isLocked(home, ownerLock)
		if err != nil {
			return err
		}
		if !owned {
			return cmp.Or(marking, result)
		}
		result = nil
		if r, cred, err := find(home); err == nil {
			_ = sendControl(ctx, r, cred, controlStop) // The next pass checks the lock to see if it worked.
		}
		if time.Since(began) > stopGrace {
			killOwner(home)
		}
		if err := waitPollInterval(ctx); err != nil {
			return err
		}
	}
}

// killOwner kills the host of home if it is a background host. [NewClaim] saves its
// process ID right after it takes the lock, so while the lock is held, the saved ID is
// that of the lock's holder.
func killOwner(home string) {
	r, err := readRecord(home)
	if owned, _ := isLocked(home, ownerLock); owned && err == nil && r.Background && r.PID > 1 {
		_ = syscall.Kill(r.PID, syscall.SIGKILL)
	}
}

// takeTurn takes start.lock, and returns the function that releases it. It does without
// the lock if it cannot get it soon, because the holder may be a command that the user
// has suspended. That is safe: the lock only saves starting a second host, which would
// find host.lock taken and exit.
func takeTurn(ctx context.Context, home string) (release func()) {
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(home, startLock))
	_, _ = lock.TryLockContext(ctx, pollInterval)
	return func() { _ = lock.Close() }
}

func waitPollInterval(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollInterval):
		return nil
	}
}
