package process

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// tree is a command and its descendants, as their supervisor sees them.
type tree struct {
	leader int
	status syscall.WaitStatus // the leader's, once exited is closed
	exited chan struct{}
	empty  chan struct{} // closed when no process is left
	// exceeded is set before the tree is killed for going over a limit.
	exceeded atomic.Pointer[Limits]
}

func startTree(cmd Command, stdin, stdout *os.File) (*tree, error) {
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
	withholdOpenFiles()
	t := &tree{exited: make(chan struct{}), empty: make(chan struct{})}
	err := cmd.Sandbox.Enter(func() (err error) {
		t.leader, err = syscall.ForkExec(cmd.Args[0], cmd.Args, &syscall.ProcAttr{
			Dir:   cmd.Dir,
			Env:   cmd.Env,
			Files: []uintptr{stdin.Fd(), stdout.Fd(), stdout.Fd()},
			Sys:   &syscall.SysProcAttr{Setsid: true},
		})
		if err != nil {
			return fmt.Errorf("start %s in %s: %w", cmd.Args[0], cmd.Dir, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t.enforce(cmd.Limits)
	go t.reap()
	return t, nil
}

// withholdOpenFiles keeps from the command the files that the worker has inherited from whoever
// started it. The sandbox does not restrict a file that is already open.
func withholdOpenFiles() {
	open, _ := os.ReadDir("/dev/fd") // A system that lacks it still runs commands.
	for _, file := range open {
		if fd, err := strconv.Atoi(file.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// reap collects the supervisor's children until none is left.
func (t *tree) reap() {
	defer close(t.empty)
	for leader := t.leader; ; {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			t.awaitGroup()
			return
		case pid == leader:
			t.status, leader = status, 0
			close(t.exited)
		}
	}
}

// awaitGroup waits until the command's process group is empty. Where the supervisor cannot adopt
// orphans, they stay in that group after its last child has gone.
func (t *tree) awaitGroup() {
	for pause := firstPoll; syscall.Kill(-t.leader, 0) == nil; pause = min(pause+firstPoll, lastPoll) {
		time.Sleep(pause)
	}
}

// end asks every process to end, and then kills those that have not.
func (t *tree) end() {
	t.signal(syscall.SIGTERM)
	closedWithin(t.empty, termTimeout)
	t.kill()
}

// kill kills until no process is left.
func (t *tree) kill() {
	deadline := time.Now().Add(killTimeout)
	for pause := firstPoll; time.Now().Before(deadline); pause = min(pause+firstPoll, lastPoll) {
		t.signal(syscall.SIGKILL)
		if closedWithin(t.empty, pause) {
			return
		}
	}
}

func (t *tree) signal(signal syscall.Signal) {
	select {
	case <-t.empty: // The IDs may belong to other processes by now.
	default:
		t.signalAll(signal)
	}
}

func (t *tree) exitCode() int {
	const signalled = 128
	select {
	case <-t.exited:
	default:
		return signalled + int(syscall.SIGKILL)
	}
	if t.status.Signaled() {
		return signalled + int(t.status.Signal())
	}
	return t.status.ExitStatus()
}
