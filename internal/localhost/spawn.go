package localhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// errAnotherHost means that a new host exited because another had taken the home first.
var errAnotherHost = errors.New("another host has started")

// spawn starts a background host and waits until it is ready.
func (o Options) spawn(ctx context.Context) (State, error) {
	log, offset, err := openLog(o.Home)
	if err != nil {
		return State{}, fmt.Errorf("open the local host's log: %w", err)
	}
	defer log.Close()

	program, err := exec.LookPath(o.Command[0])
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return State{}, fmt.Errorf("find the local host's program: %w", err)
	}
	cmd := exec.Command(program, o.Command[1:]...)
	cmd.Dir = o.Home
	cmd.Env = append(slices.Clip(o.Env), "BELAY_HOME="+o.Home, "PWD="+o.Home)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = closeInherited()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return State{}, fmt.Errorf("start the local host: %w", err)
	}
	if o.started != nil {
		o.started(cmd.Process.Pid)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The exit status is read from cmd.ProcessState.
		close(exited)
	}()

	for {
		if state, err := Find(o.Home); !errors.Is(err, ErrNotRunning) {
			return state, err
		}
		select {
		case <-exited:
			if owned, _ := isLocked(o.Home, ownerLock); owned {
				return State{}, errAnotherHost
			}
			cause := crashReason(log, offset)
			if cause == "" {
				cause = cmd.ProcessState.String()
			}
			return State{}, fmt.Errorf("the local host did not start: %s (log: %s)", cause, log.Name())
		case <-ctx.Done():
			return State{}, context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}

// closeInherited returns a value for [exec.Cmd.ExtraFiles] that closes, in the child,
// every file descriptor above standard error. Each nil entry closes one descriptor.
// Otherwise the host would inherit the pipes and locks of the script that ran the
// command, and keep them open for its whole life.
func closeInherited() []*os.File {
	highest := 2
	entries, _ := os.ReadDir("/dev/fd") // Without /dev/fd, nothing is closed.
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		highest = max(highest, fd)
	}
	return make([]*os.File, highest-2)
}
