// Package process runs commands that outlive their caller and run at most once.
//
// Each command has a supervisor: the calling program, started again under a
// name that this package's init function recognises. The supervisor confines
// the command, enforces its timeout, ends its descendants and records what
// happened in a [Spool], where any later process can find it by its key.
//
// A key's folder holds three files. "state" says that the command started, and
// then how it ended. "output" is what it printed. "stop", once it is not empty,
// asks for its end. The lock on "state" is taken before the supervisor is
// started and inherited by it, so whoever gets that lock knows that no
// supervisor is alive or on its way.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/belay/belay/internal/sandbox"
)

// Command is a program to run. Its standard input is empty.
type Command struct {
	// Args[0] is the path of the program.
	Args []string `json:"args"`
	Dir  string   `json:"dir"`
	// Env is the whole environment.
	Env     []string      `json:"env"`
	Timeout time.Duration `json:"timeout"`
	// Sandbox confines the command unless it is nil.
	Sandbox *sandbox.Plan `json:"sandbox,omitempty"`
}

// Ending is why a command ended.
type Ending string

// The ways in which a command ends. In each, its descendants end with it.
const (
	Exited   Ending = "exited"
	TimedOut Ending = "timed_out"
	Stopped  Ending = "stopped"
	// Unstarted means that the program or its sandbox could not be started.
	Unstarted Ending = "unstarted"
)

// Result is what became of a command.
type Result struct {
	Ending Ending `json:"ending"`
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
	// ErrLost means that a command started and that its end is not on record,
	// as after a power cut. It comes with the output that was kept.
	ErrLost = errors.New("the command's supervisor ended without recording a result")
)

const (
	firstPoll = 2 * time.Millisecond
	lastPoll  = 50 * time.Millisecond
)

// Run starts cmd, unless key has been started before, and waits for its end,
// copying output to progress as it comes. If ctx ends first, the command goes
// on: see [Spool.Attach] and [Spool.Stop].
func (s Spool) Run(ctx context.Context, key string, cmd Command, progress io.Writer) (Result, error) {
	s.pruneIfDue()
	r, err := s.open(key)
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

const reattached = "\n[… reattached; output from while the worker was away is only in the result …]\n"

// Attach waits for the command that was started under key, or returns
// [ErrNotStarted]. Only output that is yet to come goes to progress, after a
// line that says so.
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
	// Growing the file takes no block, so it works on a full disk.
	if err := r.stop.Truncate(1); err != nil {
		return Result{}, fmt.Errorf("stop the command: %w", err)
	}
	return r.wait(ctx, written(r.output), io.Discard)
}

// wait follows the output from offset until it holds the record's lock.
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
		case <-time.After(pause):
		}
	}
}
