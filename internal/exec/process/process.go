// Package process runs commands that survive the death of their caller, and that
// run at most once.
//
// A worker can be killed while a command runs. The next worker must then be able to
// wait for that command, read its result, or prove that it never started. So a
// command is not a child of the worker. It runs under a supervisor, which is the
// calling program started again under a name that this package's init function
// recognises. The supervisor confines the command, enforces its timeout and its
// [Limits], ends its descendants, and writes what happened to a record in a [Spool].
//
// A record is a folder that is named for the command's key, with four files:
//
//	state   empty, then "started", then also the result as JSON
//	output  what the command printed
//	stop    empty until someone asks for the command to end
//	input   what has been sent to the command, if it takes input
//
// # Invariants
//
//  1. The caller locks "state" before it starts the supervisor, which inherits the
//     lock and holds it until it exits. Whoever gets the lock therefore knows that
//     no supervisor is alive or about to start.
//  2. "started" is synced to disk before the command starts. An empty state, read
//     under the lock, proves that the command has not run.
//  3. A command is launched only under the lock and from an empty state, so a key
//     runs at most once. To run a command again, use a new key.
//  4. The supervisor looks at "stop" before it starts the command, so a key that has
//     been stopped never starts.
//  5. The result is written after the descendants have been ended and the output
//     synced. "started" with no result, read under the lock, means that the
//     supervisor died: see [ErrLost].
//
// # Outline
//
// [Spool.Run], [Spool.Attach] and [Spool.Stop] all follow the output until they get
// the lock, and then read the state. If it is empty, Run launches the supervisor and
// waits again.
//
// The lock is used in place of a stored process ID, because the system releases it
// however the supervisor dies, and an ID may be reused after a reboot.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/belay/belay/internal/exec/sandbox"
)

// Command is a program to run.
type Command struct {
	// Args[0] is the path of the program.
	Args []string `json:"args"`
	Dir  string   `json:"dir"`
	// Env is the whole environment.
	Env     []string      `json:"env"`
	Timeout time.Duration `json:"timeout"`
	Limits  Limits        `json:"limits,omitzero"`
	// Sandbox confines the command unless it is nil.
	Sandbox *sandbox.Plan `json:"sandbox,omitempty"`
	// Background is set by [Spool.Start]. Only such a command has any standard input.
	Background bool `json:"background,omitempty"`
	// Loopback, if set, is a key that names a private network. If the sandbox gives the command
	// a private network, it shares that with the background commands that name the same one.
	Loopback string `json:"-"`
}

// Ending is why a command ended.
type Ending string

// The ways in which a command ends. In each, its descendants end with it.
const (
	Exited   Ending = "exited"
	TimedOut Ending = "timed_out"
	// Stopped means that [Spool.Stop] ended the command, or that a limit did: see [Result.Exceeded].
	Stopped Ending = "stopped"
	// Unstarted means that the program or its sandbox could not be started.
	Unstarted Ending = "unstarted"
)

// Result is what became of a command.
type Result struct {
	Ending Ending `json:"ending"`
	// Exceeded holds the one limit for which the command was [Stopped], if any. That is not an
	// Ending of its own, so that an older worker still sees that the command was cut short.
	Exceeded Limits `json:"exceeded,omitzero"`
	// ExitCode is 128 plus the signal's number if a signal ended the command.
	ExitCode int `json:"exit_code"`
	// Error says why the command was [Unstarted], or why Output is incomplete.
	Error string `json:"error,omitempty"`
	// Output is standard output and standard error as they were written: the
	// first and the last megabyte, and a count of the bytes between them.
	Output string `json:"-"`
}

var (
	// ErrNotStarted proves that no command has been started under a key, and
	// that no start is under way.
	ErrNotStarted = errors.New("the command was not started")
	// ErrLost means that a command started and its result was never recorded, as
	// after a power cut. The [Result] that comes with it holds the output so far.
	ErrLost = errors.New("the command's supervisor ended without recording a result")
)

const (
	firstPoll = 2 * time.Millisecond
	lastPoll  = 50 * time.Millisecond
)

// Run starts cmd, unless key has been started before, and waits for it to end. It
// copies the output to progress as it comes. If ctx ends first, the command keeps
// running: see [Spool.Attach] and [Spool.Stop].
func (s Spool) Run(ctx context.Context, key string, cmd Command, progress io.Writer) (Result, error) {
	r, err := s.openToLaunch(ctx, key)
	if err != nil {
		return Result{}, err
	}
	defer r.close()

	result, err := r.wait(ctx, 0, progress)
	if !errors.Is(err, ErrNotStarted) {
		return result, err
	}
	if r.stopRequested() {
		return Result{}, ErrNotStarted
	}
	if err := r.launch(cmd); err != nil {
		return Result{Ending: Unstarted, Error: err.Error()}, nil
	}
	return r.wait(ctx, 0, progress)
}

// openToLaunch opens a record, and waits while the disk has no room for it.
func (s Spool) openToLaunch(ctx context.Context, key string) (r *record, err error) {
	s.pruneIfDue()
	err = awaitRoom(func() bool { return ctx.Err() != nil }, func() (err error) {
		r, err = s.open(key)
		return err
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return r, nil
}

const reattached = "\n[… reattached; output from while the worker was away is only in the result …]\n"

// Attach waits for the command that was started under key, or returns
// [ErrNotStarted]. Output from before the call is in the result but does not go to
// progress, which gets a line that says so.
func (s Spool) Attach(ctx context.Context, key string, progress io.Writer) (Result, error) {
	r, err := s.open(key)
	if err != nil {
		return Result{}, err
	}
	defer r.close()
	offset := written(r.output)
	if offset > 0 {
		_, _ = io.WriteString(progress, reattached)
	}
	return r.wait(ctx, offset, progress)
}

// Stop ends the command under key with all its descendants, and waits until
// they are gone. If it returns [ErrNotStarted], the command never will start.
func (s Spool) Stop(ctx context.Context, key string) (Result, error) {
	r, err := s.open(key)
	if err != nil {
		return Result{}, err
	}
	defer r.close()
	// Truncating to a larger size needs no disk block, so it works on a full disk.
	if err := r.stop.Truncate(1); err != nil {
		return Result{}, fmt.Errorf("stop the command: %w", err)
	}
	return r.wait(ctx, written(r.output), io.Discard)
}

// wait copies the output from offset to progress until it gets the record's lock,
// and then returns the result. The lock stays held until the record is closed.
func (r *record) wait(ctx context.Context, offset int64, progress io.Writer) (Result, error) {
	for pause := firstPoll; ; pause = min(pause+firstPoll, lastPoll) {
		if ctx.Err() != nil {
			return Result{}, context.Cause(ctx)
		}
		locked, err := r.tryLock()
		if err != nil {
			return Result{}, err
		}
		offset = follow(r.output, offset, progress)
		if locked {
			return r.result()
		}
		select {
		case <-ctx.Done():
		case <-r.exited:
		case <-time.After(pause):
		}
	}
}
