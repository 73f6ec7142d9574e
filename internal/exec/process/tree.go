package process

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// tree is a command and its descendants, as their supervisor sees them.
type tree struct {
	leader int
	status syscall.WaitStatus // the leader's, once exited is closed
	exited chan struct{}
	empty  chan struct{} // closed when the supervisor has no child left
}

func startTree(cmd Command, stdin, stdout *os.File) (*tree, error) {
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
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
	go t.reap()
	return t, nil
}

// reap collects the supervisor's children until none is left.
func (t *tree) reap() {
	defer close(t.empty)
	for leader := t.leader; ; {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return
		case pid == leader:
			t.status, leader = status, 0
			close(t.exited)
		}
	}
}

// end asks every process to end, and then kills until none is left.
func (t *tree) end() {
	t.signal(syscall.SIGTERM)
	closedWithin(t.empty, termTimeout)
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); {
		t.signal(syscall.SIGKILL)
		if closedWithin(t.empty, lastPoll) {
			return
		}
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
